package supaauth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/towline-dev/towline/internal/wire/realtime"
)

// commandReuse lets channels that join together share one run of the command.
const commandReuse = 5 * time.Second

// Command returns a source that runs line in the system's shell and takes its
// output as the token. It runs in the root directory, because the current one
// may be a shared folder, where an agent could plant a script or a module.
func Command(line string) realtime.TokenSource {
	return cached(grant{}, func(ctx context.Context) (grant, error) {
		token, err := run(ctx, line)
		if err != nil {
			return grant{}, err
		}
		life := commandReuse
		if expiry, known := realtime.TokenExpiry(token); known {
			life = time.Until(expiry)
		}
		return newGrant(token, min(life/4, commandReuse), life), nil
	})
}

func run(ctx context.Context, line string) (string, error) {
	var stdout, stderr cappedBuffer
	cmd := shellCommand(ctx, line)
	cmd.Dir = string(os.PathSeparator)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // it may leave a background process holding its output
	err := cmd.Run()
	switch token := trim(stdout); {
	case ctx.Err() != nil:
		return "", fmt.Errorf("the token command did not finish: %w", ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("the token command, run in the root directory, failed: %w; it said %q", err,
			excerpt(string(stderr)))
	case len(stdout) > realtime.MaxToken:
		return "", errors.New("the token command printed more than 64 KiB")
	case !oneToken().MatchString(token):
		return "", errors.New("the token command must print one access token and nothing else")
	default:
		return token, nil
	}
}

// cappedBuffer keeps one byte more than a token may have, and drops the rest.
type cappedBuffer []byte

func (b *cappedBuffer) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), realtime.MaxToken+1-len(*b))]...)
	return len(p), nil
}
