package agentcmd

import (
	"github.com/spf13/pflag"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/internal/wire/direct"
)

// directOptions say where the daemon may dial this command.
type directOptions struct{ listen, url string }

func (o *directOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.listen, "direct-listen", "",
		"let the daemon dial this `address`, so that calls take one hop and no quota")
	flags.StringVar(&o.url, "direct-url", "",
		"the `URL` that leads to --direct-listen, such as wss://agent.example.com (default: ws:// and that address)")
}

// newHub returns a hub that offers the direct path, if the options ask for one. stop closes both.
func (o *directOptions) newHub(options []agentlink.Option) (hub *agentlink.Hub, stop func(), err error) {
	if o.listen == "" && o.url == "" {
		hub = agentlink.NewHub(options...)
		return hub, func() { hub.Close() }, nil
	}
	listener, err := direct.Listen(o.listen, o.url, nil)
	if err != nil {
		return nil, nil, err
	}
	hub = agentlink.NewHub(append(options, agentlink.WithDirectURL(listener.URL))...)
	listener.Serve(hub.DirectHandler())
	return hub, func() {
		hub.Close()
		listener.Close()
	}, nil
}
