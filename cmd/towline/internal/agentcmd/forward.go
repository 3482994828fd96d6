package agentcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/text/safetext"
	"github.com/towline-dev/towline/protocol"
)

func forwardCommand() *cobra.Command {
	target := target{forOwner: true}
	var static string
	var desktop bool
	var localPort uint16
	cmd := &cobra.Command{
		Use:   "forward {PORT | --static DIR | --desktop}",
		Short: "Reach a sandbox port or its desktop, or preview workspace files, on this machine",
		Long: `Listens on 127.0.0.1 and prints the address. Connections go to PORT inside the
sandbox; with --static, a browser gets the files of a workspace directory, under the rules.
With --desktop, the sandbox's desktop starts if need be, and the address opens it in noVNC.
In a folder that is being shared, it needs no pairing.`,
		Example: "  towline forward 3000\n  towline forward --static dist\n  towline forward --desktop",
		RunE: func(cmd *cobra.Command, args []string) error {
			port, err := forwardedPort(args, static != "" || desktop)
			if err != nil {
				return err
			}
			return target.use(cmd, func(ctx context.Context, client *agentlink.Client) error {
				viewer := ""
				if desktop {
					started, err := client.Desktop().Start(ctx, 0, 0)
					if err != nil {
						return err
					}
					port, viewer = started.Port, started.Viewer
				}
				// Anything but a path would make the link lead to another host.
				if viewer != "" && !strings.HasPrefix(viewer, "/") {
					return fmt.Errorf("the daemon gave %.80q as the desktop's page", viewer)
				}
				listener, err := listenNear(int(localPort), port)
				if err != nil {
					return err
				}
				defer listener.Close()
				if static == "" {
					fmt.Fprintf(cmd.OutOrStdout(), "Forwarding http://%s%s to the sandbox's port %d\n",
						listener.Addr(), safetext.Line(viewer), port)
					return forward(ctx, client, listener, port, cmd.ErrOrStderr())
				}
				dir, err := relativeDir(ctx, client, static)
				if err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Serving %s at http://%s/\n", static, listener.Addr())
				return serveHTTP(ctx, listener, staticHandler(client, dir))
			})
		},
	}
	cmd.Flags().StringVar(&static, "static", "", "serve this workspace `directory` to a browser")
	cmd.Flags().BoolVar(&desktop, "desktop", false, "show the sandbox's desktop in a browser")
	cmd.MarkFlagsMutuallyExclusive("static", "desktop")
	cmd.Flags().Uint16Var(&localPort, "port", 0, "the port to listen on (default: PORT if it is free, else any)")
	cmd.Flags().StringVar(&target.local.name, "name", "", "with no pairing, the `name` of the folder's session")
	target.addFlags(cmd)
	return cmd
}

func forwardedPort(args []string, needsNone bool) (int, error) {
	if needsNone && len(args) == 0 {
		return 0, nil
	}
	if needsNone || len(args) != 1 {
		return 0, errors.New("give one port, --static DIR or --desktop, as in: towline forward 3000")
	}
	port, err := strconv.Atoi(args[0])
	if err != nil || port < 1 || port > math.MaxUint16 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535; --port sets the local one", args[0])
	}
	return port, nil
}

// listenNear listens on the required port or, if that is zero, preferably on the other.
func listenNear(required, preferred int) (net.Listener, error) {
	if required == 0 {
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(preferred)); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(required))
}

func forward(ctx context.Context, client *agentlink.Client, listener net.Listener, port int, log io.Writer) error {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		near, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		open.Go(func() {
			defer near.Close()
			far, err := client.Dial(ctx, port)
			if err != nil {
				note(log, "%v", err)
				return
			}
			join(ctx, near, far)
		})
	}
}

// join copies both ways until both directions have ended, or one has failed.
func join(ctx context.Context, a, b net.Conn) {
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() { a.Close(); b.Close(); close(closed) })
	var copying sync.WaitGroup
	for _, way := range [][2]net.Conn{{a, b}, {b, a}} {
		copying.Go(func() {
			_, err := io.Copy(way[0], way[1])
			if err != nil || way[0].(interface{ CloseWrite() error }).CloseWrite() != nil {
				finish()
			}
		})
	}
	copying.Wait()
	finish()
	<-closed
}

// relativeDir returns a workspace directory's name in the form that io/fs takes.
func relativeDir(ctx context.Context, client *agentlink.Client, dir string) (string, error) {
	entry, err := client.Stat(ctx, dir)
	if err != nil {
		return "", err
	}
	if entry.Type != "dir" {
		return "", fmt.Errorf("%s is not a directory; give --static the one that holds it", dir)
	}
	if path.IsAbs(dir) {
		hello, err := client.Hello(ctx)
		if err != nil {
			return "", err
		}
		for _, root := range []string{hello.Folder, protocol.Workspace} {
			if rest, ok := strings.CutPrefix(path.Clean(dir)+"/", root+"/"); ok {
				return path.Clean(rest), nil
			}
		}
	}
	return path.Clean(dir), nil
}

func staticHandler(client *agentlink.Client, dir string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		// Another site's name can be made to resolve to loopback, but it stays in Host.
		if !namesLoopback(r.Host) {
			http.Error(w, "this preview answers only to localhost and 127.0.0.1", http.StatusForbidden)
			return
		}
		files, err := fs.Sub(client.FS(r.Context()), dir)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		// Last-Modified counts whole seconds, and an agent edits faster than that.
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	return mux
}

func namesLoopback(hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = strings.Trim(hostPort, "[]")
	}
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// readTime bounds the arrival of a whole request. Its answer may take any time,
// since net/http lifts the deadline once the body has been read.
var readTime = 2 * time.Minute

// serveHTTP serves until the context ends, which ends the requests too.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		ReadTimeout:       readTime,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
