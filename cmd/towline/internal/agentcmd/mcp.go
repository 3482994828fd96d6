package agentcmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/cmd/towline/internal/mcpserver"
	"github.com/towline-dev/towline/protocol"
)

const (
	tokenVariable = "TOWLINE_MCP_TOKEN"
	shortestToken = 16
)

func mcpCommand() *cobra.Command {
	target := target{lasting: true, serves: true}
	var set tools.Set
	var address, tokenFile, groups string
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer the agent tools as an MCP server",
		Long: `Serves the tools on standard input and output, or with --http as streamable HTTP.
An HTTP client must bear a token: the one in --token-file or ` + tokenVariable + `,
or else a new one, which is printed.`,
		Example: "  towline mcp --max-wait 50s --local .\n  towline mcp --max-wait 50s --pairing-file pairing.txt --http 8931",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(set.Task) > protocol.MaxName {
				return fmt.Errorf("--task has %d bytes and the limit is %d", len(set.Task), protocol.MaxName)
			}
			if groups != "" {
				var err error
				set.Groups, err = tools.ParseGroups(groups)
				if err != nil {
					return fmt.Errorf("--tools: %w", err)
				}
			}
			if address == "" {
				return target.use(cmd, func(ctx context.Context, client *agentlink.Client) error {
					set.Client = client
					return mcpserver.Serve(ctx, set, cmd.InOrStdin(), cmd.OutOrStdout())
				})
			}
			token, err := secretFrom(tokenFile, tokenVariable)
			if err != nil {
				return fmt.Errorf("--token-file: %w", err)
			}
			if token != "" && len(token) < shortestToken {
				return fmt.Errorf("the token has %d characters and needs at least %d, "+
					"since it lets its bearer run commands", len(token), shortestToken)
			}
			listener, err := net.Listen("tcp", onLoopback(address))
			if err != nil {
				return err
			}
			defer listener.Close()
			return target.use(cmd, func(ctx context.Context, client *agentlink.Client) error {
				set.Client = client
				fmt.Fprintf(cmd.OutOrStdout(), "MCP server at http://%s/mcp\n", listener.Addr())
				if token == "" {
					token = rand.Text()
					fmt.Fprintf(cmd.OutOrStdout(), "Authorization: Bearer %s\n", token)
				}
				if !namesLoopback(listener.Addr().String()) {
					note(cmd.ErrOrStderr(),
						"this address is not loopback and the server has no TLS; put a proxy that has in front of it")
				}
				return serveHTTP(ctx, listener, mcpserver.Handler(ctx, set, token))
			})
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "serve HTTP on this `[HOST:]PORT`; the host is 127.0.0.1 unless given")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "`file` that holds the token for --http")
	cmd.Flags().IntVar(&set.Budget, "budget", 0, "the most `bytes` of text in a tool's result (default 32000)")
	cmd.Flags().StringVar(&set.Task, "task", "", "the `label` of all changes; by default each connection gets its own")
	cmd.Flags().Var((*seconds)(&set.MaxWait), "max-wait",
		"answer every call within this time, and let what still runs go on; pass 50s, since hosts give up at 60")
	cmd.Flags().StringVar(&groups, "tools", "",
		"the `groups` to offer, of core, browser and desktop (default: those that work in the sandbox)")
	target.addFlags(cmd)
	target.addLocalFlags(cmd)
	return cmd
}

// onLoopback completes an address that names no host.
func onLoopback(address string) string {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return address // for Listen to explain
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}
