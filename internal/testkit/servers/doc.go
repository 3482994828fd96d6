// Package servers starts real PostgreSQL, Redis and S3 servers on loopback, for the gateway's tests.
package servers
