package agentcmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/internal/toolcall"
	"github.com/towline-dev/towline/cmd/towline/internal/jsonl"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/protocol"
)

const maxParallel = 4096

func callCommand() *cobra.Command {
	target := target{lasting: true}
	c := caller{tools: toolcall.Runner{OneClient: true}}
	cmd := &cobra.Command{
		Use:   "call",
		Short: "Send requests as JSON lines and print their results",
		Long: `Reads one request a line from standard input, and prints one result line for each.
A request that fails, or a line that is no request, gets a result with "ok":false,
and the next line is read as usual. The requests tools.list, tools.call and
tools.instructions give the tools of towline mcp.`,
		Example: `  echo '{"type":"shell.exec","cmd":"ls"}' | towline call`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.parallel < 1 || c.parallel > maxParallel {
				return fmt.Errorf("--parallel is %d and must be from 1 to %d", c.parallel, maxParallel)
			}
			if c.scope == "" {
				c.scope = rand.Text()
			}
			if c.upstream {
				return c.runUpstream(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
			}
			return target.use(cmd, func(ctx context.Context, client *agentlink.Client) error {
				return c.run(ctx, client, cmd.InOrStdin(), cmd.OutOrStdout())
			})
		},
	}
	cmd.Flags().IntVar(&c.parallel, "parallel", 1, "how many requests may run at once")
	cmd.Flags().BoolVar(&c.unordered, "unordered", false,
		"print each result when it is ready, rather than in the order of the requests")
	cmd.Flags().BoolVar(&c.cancelOnEOF, "cancel-on-eof", false,
		"stop the requests still running when the input ends, as it does when a parent dies")
	cmd.Flags().StringVar(&c.scope, "scope", "",
		"`name` within which ids count, so that another run can repeat one safely (default: this run alone)")
	cmd.Flags().StringVar(&c.task, "task", "", "`label` for the commits of requests that carry none")
	cmd.Flags().BoolVar(&c.upstream, "upstream", false, "reach the daemon through the parent, as the Python package may")
	cmd.Flags().Lookup("upstream").Hidden = true
	target.addFlags(cmd)
	target.addLocalFlags(cmd)
	return cmd
}

type caller struct {
	parallel    int
	unordered   bool
	cancelOnEOF bool
	upstream    bool
	scope, task string
	tools       toolcall.Runner
}

func (c *caller) run(parent context.Context, client *agentlink.Client, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	var printing sync.Mutex
	var running sync.WaitGroup
	slots := make(chan struct{}, c.parallel)
	// A cancel has slots of its own, or it would wait for what it is to stop.
	cancelSlots := make(chan struct{}, c.parallel)
	previous := make(chan struct{}) // closes once the request before is answered
	close(previous)

	err := eachRequest(ctx, in, func(req *protocol.Request, invalid error) {
		slot := slots
		if req.Type == protocol.OpCancel {
			slot = cancelSlots
		}
		select {
		case slot <- struct{}{}:
		case <-ctx.Done():
			return
		}
		before, answered := previous, make(chan struct{})
		previous = answered
		running.Go(func() {
			defer func() {
				close(answered)
				<-slot
			}()
			res, fatal := c.answer(ctx, client, req, invalid)
			line, err := res.MarshalJSON()
			if !c.unordered {
				<-before
			}
			if err == nil {
				printing.Lock()
				_, err = out.Write(append(line, '\n'))
				printing.Unlock()
			}
			if err := cmp.Or(fatal, err); err != nil {
				stop(err)
			}
		})
	})
	if c.cancelOnEOF && err == nil && ctx.Err() == nil {
		stop(nil)
		running.Wait()
		return nil
	}
	running.Wait()
	err = cmp.Or(context.Cause(ctx), err)
	if err == nil {
		return nil
	}
	return exitAs(parent, agentlink.Exit{}, err)
}

// eachRequest calls handle for each line, until the input or the context ends.
// For a bad line, req has at most its id.
func eachRequest(ctx context.Context, in io.Reader, handle func(req *protocol.Request, invalid error)) error {
	lines := jsonl.Read(ctx, in, protocol.MaxMessage)
	for {
		select {
		case line := <-lines:
			if line.Err == io.EOF {
				return nil
			} else if line.Err != nil {
				return fmt.Errorf("reading requests: %w", line.Err)
			}
			req := new(protocol.Request)
			invalid := req.UnmarshalJSON(line.Text)
			if line.Size > protocol.MaxMessage {
				invalid = protocol.Errorf(protocol.TooLarge, "the line has %d bytes and the limit is %d; "+
					"send a large file in parts with fs.upload", line.Size, protocol.MaxMessage)
			}
			handle(req, invalid)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// answer always returns a result. With it comes an error if the connection can carry no more.
func (c *caller) answer(
	ctx context.Context, client *agentlink.Client, req *protocol.Request, invalid error,
) (*protocol.Result, error) {
	if invalid != nil {
		return protocol.Failure(req.ID, invalid), nil
	}
	if req.ID == "" {
		req.ID = rand.Text()
	}
	req.Scope = cmp.Or(req.Scope, c.scope)
	// Where a task selects commits, only the request itself may name one.
	if !ops.Of(req.Type).SelectsByTask {
		req.Task = cmp.Or(req.Task, c.task)
	}
	if toolcall.Handles(req) {
		return c.tools.Do(ctx, client, req), nil
	}
	c.tools.Observe(req)
	res, err := client.Do(ctx, req)
	if res != nil {
		return res, nil
	}
	code := protocol.Unavailable
	if ctx.Err() != nil {
		code = protocol.Canceled
	}
	return &protocol.Result{ID: req.ID, Error: code, Message: err.Error()}, err
}
