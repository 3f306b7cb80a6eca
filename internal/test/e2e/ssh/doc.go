// Package ssh tests probemeshctl --ssh against OpenSSH's server, on hosts that run no agent.
package ssh
