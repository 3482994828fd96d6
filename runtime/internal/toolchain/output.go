package toolchain

import (
	"bytes"
	"fmt"
	"os/exec"
)

// maxOutput bounds a program's answer. Settings and `docker info` take a few KiB.
const maxOutput = 1 << 20

var errLongOutput = fmt.Errorf("it printed more than %d bytes", maxOutput)

// Output runs a command and returns what it printed. Unlike cmd.Output, it stops the
// command at a limit.
func Output(cmd *exec.Cmd) ([]byte, error) {
	output := &boundedOutput{cmd: cmd}
	cmd.Stdout = output
	err := cmd.Run()
	if output.overflowed {
		return nil, errLongOutput
	}
	return output.data.Bytes(), err
}

type boundedOutput struct {
	cmd        *exec.Cmd
	data       bytes.Buffer
	overflowed bool
}

func (o *boundedOutput) Write(data []byte) (int, error) {
	if o.data.Len()+len(data) > maxOutput {
		o.overflowed = true
		_ = o.cmd.Process.Kill() // it may have exited
		return 0, errLongOutput
	}
	return o.data.Write(data)
}
