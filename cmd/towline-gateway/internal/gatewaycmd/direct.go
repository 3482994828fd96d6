package gatewaycmd

import (
	"crypto/tls"
	"fmt"

	"github.com/towline-dev/towline/internal/wire/direct"
)

// listenDirect settles the URL that attached daemons are offered. It returns nil without --direct-listen, since
// the gateway's own address serves the direct path too.
func (o *options) listenDirect() (*direct.Listener, error) {
	offered := &o.gateway.Fleet.DirectURL
	if o.directListen == "" {
		_, err := direct.ParseURL(*offered)
		if *offered != "" && err != nil {
			return nil, fmt.Errorf("--direct-url: %w", err)
		}
		return nil, nil
	}
	var secure *tls.Config
	if o.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := direct.Listen(o.directListen, *offered, secure)
	if err != nil {
		return nil, err
	}
	*offered = listener.URL
	return listener, nil
}
