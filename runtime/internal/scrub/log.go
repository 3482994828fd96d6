package scrub

import (
	"bytes"
	"io"
	"log"
	"sync"
)

// strayBytes begins the line in which net/http quotes what a server sent beyond the end of a response.
const strayBytes = "Unsolicited response received on idle HTTP channel"

var guarding sync.Mutex

// GuardLog keeps stray bytes of responses, which may echo a value or a part of one, out of the standard logger.
// An http.Transport cannot be given a logger of its own, and to avoid the line it would have to give up keep-alive.
func GuardLog() {
	guarding.Lock()
	defer guarding.Unlock()
	if _, guarded := log.Writer().(guardedLog); !guarded {
		log.SetOutput(guardedLog{log.Writer()})
	}
}

type guardedLog struct{ out io.Writer }

// Write is given one whole line at a time.
func (g guardedLog) Write(line []byte) (int, error) {
	prefix, _, quotes := bytes.Cut(line, []byte(strayBytes))
	if !quotes {
		return g.out.Write(line)
	}
	_, err := io.WriteString(g.out, string(prefix)+strayBytes+"\n")
	return len(line), err
}
