// Package api holds the description of the gateway's REST interface. Package
// gatewayv1 has the same operations for gRPC.
package api

import _ "embed"

// OpenAPI is openapi.yaml.
//
//go:embed openapi.yaml
var OpenAPI string
