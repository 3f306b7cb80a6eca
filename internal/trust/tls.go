package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"time"
)

// Why a peer was refused.
var (
	ErrOtherMesh = errors.New("its token belongs to another mesh")
	ErrIsServer  = errors.New("it is a probemesh-server, not an agent")
	ErrIsAgent   = errors.New("it is an agent, not a probemesh-server")
)

// Identity is what one end of a TLS connection presents, and whom it accepts.
//
// Peers are recognised by their public key alone. Names, dates and chains play no part, so the
// control channel works between hosts whose clocks are years apart.
type Identity struct {
	own             ed25519.PrivateKey
	operator, agent ed25519.PublicKey
}

// Identity returns the operator's side of a connection. probemesh-server has it too.
func (o Operator) Identity() Identity {
	identity := o.Agent().Identity()
	identity.own = o.key()
	return identity
}

// Identity returns an agent's side of a connection.
func (a Agent) Identity() Identity {
	return Identity{own: a.key(), operator: a.operator, agent: public(a.key())}
}

// Serve returns the configuration of a listener. It lets both roles of the mesh connect, so that
// one that may not call gets a clear refusal: see IsOperator.
func (id Identity) Serve() *tls.Config {
	config := id.config(func(state tls.ConnectionState) error {
		if !presents(state, id.operator) && !presents(state, id.agent) {
			return ErrOtherMesh
		}
		return nil
	})
	config.ClientAuth = tls.RequireAnyClientCert
	config.SessionTicketsDisabled = true
	return config
}

// IsOperator reports whether the peer proved that it holds the operator token.
func (id Identity) IsOperator(state tls.ConnectionState) bool { return presents(state, id.operator) }

// DialAgent returns the configuration of a client that accepts only this mesh's agents.
func (id Identity) DialAgent() *tls.Config { return id.dial(id.agent, id.operator, ErrIsServer) }

// DialServer returns the configuration of a client that accepts only this mesh's server.
func (id Identity) DialServer() *tls.Config { return id.dial(id.operator, id.agent, ErrIsAgent) }

func (id Identity) dial(wanted, otherRole ed25519.PublicKey, errOtherRole error) *tls.Config {
	config := id.config(func(state tls.ConnectionState) error {
		switch {
		case presents(state, wanted):
			return nil
		case presents(state, otherRole):
			return errOtherRole
		default:
			return ErrOtherMesh
		}
	})
	config.InsecureSkipVerify = true // VerifyConnection pins the key instead.
	return config
}

func (id Identity) config(verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{selfSigned(id.own)},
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
