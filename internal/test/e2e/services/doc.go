// Package services tests the real programs on TLS and HTTP between nodes: against stand-ins, real
// servers, and networks that let a connection open and then spoil it.
package services
