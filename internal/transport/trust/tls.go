package trust

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"sync/atomic"
	"time"
)

// Why a peer was refused.
var (
	ErrOtherMesh = errors.New("its token belongs to another mesh")
	ErrIsServer  = errors.New("it is a probemesh-server, not an agent")
	ErrIsAgent   = errors.New("it is an agent, not a probemesh-server")
)

// Serve returns the configuration of a listener. It lets both roles of the mesh connect, so that
// one that may not call gets a clear refusal: see IsOperator.
func (id Identity) Serve() *tls.Config {
	config := newConfig(func(state tls.ConnectionState) error {
		if _, role := id.recognise(state); role == stranger {
			return ErrOtherMesh
		}
		return nil
	})
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &id.held()[0].own, nil }
	config.ClientAuth = tls.RequireAnyClientCert
	config.SessionTicketsDisabled = true
	return config
}

// IsOperator reports whether the peer proved that it holds an operator token that is still accepted.
func (id Identity) IsOperator(state tls.ConnectionState) bool {
	_, role := id.recognise(state)
	return role == operatorRole
}

// DialAgent returns the configuration of a client that accepts only this mesh's agents.
// It is for one peer at a time.
func (id Identity) DialAgent() *tls.Config { return id.dial(agentRole, ErrIsServer) }

// DialServer returns the configuration of a client that accepts only this mesh's server.
// It is for one peer at a time.
func (id Identity) DialServer() *tls.Config { return id.dial(operatorRole, ErrIsAgent) }

// dial answers with the token that the peer uses, which TLS 1.3 shows first. So a client with both
// tokens of a rotation reaches a peer at any step of it.
func (id Identity) dial(wanted role, errOtherRole error) *tls.Config {
	var answer atomic.Pointer[tls.Certificate]
	config := newConfig(func(state tls.ConnectionState) error {
		switch keys, role := id.recognise(state); role {
		case wanted:
			answer.Store(&keys.own)
			return nil
		case stranger:
			return ErrOtherMesh
		default:
			return errOtherRole
		}
	})
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return cmp.Or(answer.Load(), &id.held()[0].own), nil
	}
	config.InsecureSkipVerify = true // VerifyConnection pins the key instead.
	return config
}

func newConfig(verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The post-quantum default makes a ClientHello of more than one packet. Control should
		// need as little as possible from a network that may be losing large ones.
		CurvePreferences: []tls.CurveID{tls.X25519},
		VerifyConnection: verify,
	}
}

func presents(state tls.ConnectionState, key ed25519.PublicKey) bool {
	return len(state.PeerCertificates) > 0 && key.Equal(state.PeerCertificates[0].PublicKey)
}

func selfSigned(key ed25519.PrivateKey) tls.Certificate {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280 4.1.2.5: no expiry.
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err) // The template is constant and the key is well formed.
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
