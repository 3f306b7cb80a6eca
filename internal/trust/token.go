// Package trust turns the two tokens into the keys of a mesh.
//
// The operator token is a random seed. The operator's signing key and the agents' secret are
// derived from it by HKDF. The agent token holds that secret and the operator's public key, so an
// agent can recognise the operator and cannot act as one.
package trust

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
)

const (
	operatorPrefix = "probemesh-operator-1."
	agentPrefix    = "probemesh-agent-1."
	secretSize     = 32
)

// Operator is the credential that orders runs.
type Operator struct{ seed []byte }

// Agent is the credential that every agent of a mesh shares.
type Agent struct {
	secret   []byte
	operator ed25519.PublicKey
}

// NewOperator creates the credential of a new mesh.
func NewOperator() Operator {
	seed := make([]byte, secretSize)
	rand.Read(seed)
	return Operator{seed}
}

// Agent returns the credential of the operator's agents.
func (o Operator) Agent() Agent {
	return Agent{secret: derive(o.seed, "agent secret"), operator: public(o.key())}
}

// GossipKey returns the AES-256 key for memberlist's keyring.
func (a Agent) GossipKey() []byte { return derive(a.secret, "gossip") }

func (o Operator) key() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(derive(o.seed, "operator tls"))
}

func (a Agent) key() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(derive(a.secret, "agent tls"))
}

func public(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}

func derive(secret []byte, purpose string) []byte {
	key, err := hkdf.Key(sha256.New, secret, nil, "probemesh 1 "+purpose, secretSize)
	if err != nil {
		panic(err) // HKDF fails only for lengths that are never asked for here.
	}
	return key
}

// Token returns the text of operator.token.
func (o Operator) Token() string { return operatorPrefix + seal(o.seed) }

// Token returns the text of agent.token.
func (a Agent) Token() string { return agentPrefix + seal(slices.Concat(a.secret, a.operator)) }

// The errors of parsing never quote the text, which may be a secret.
var (
	errNotToken      = errors.New("it is not a probemesh token; `probemeshctl init` writes a pair")
	errDamaged       = errors.New("the token is damaged or cut short; copy the file again")
	errAgentToken    = errors.New("it is an agent token, which cannot order probes; use operator.token")
	errOperatorToken = errors.New("it is the operator token, which should not be on nodes; use agent.token")
)

// ParseOperator reads the text of operator.token.
func ParseOperator(token string) (Operator, error) {
	if strings.HasPrefix(token, agentPrefix) {
		return Operator{}, errAgentToken
	}
	seed, err := unseal(token, operatorPrefix, secretSize)
	return Operator{seed}, err
}

// ParseAgent reads the text of agent.token.
func ParseAgent(token string) (Agent, error) {
	if strings.HasPrefix(token, operatorPrefix) {
		return Agent{}, errOperatorToken
	}
	body, err := unseal(token, agentPrefix, secretSize+ed25519.PublicKeySize)
	if err != nil {
		return Agent{}, err
	}
	return Agent{secret: body[:secretSize], operator: body[secretSize:]}, nil
}

// seal adds a checksum, so that a slip of the clipboard is not taken for another mesh's token.
func seal(body []byte) string {
	return base64.RawURLEncoding.EncodeToString(slices.Concat(body, checksum(body)))
}

func unseal(token, prefix string, size int) ([]byte, error) {
	encoded, ok := strings.CutPrefix(token, prefix)
	if !ok {
		return nil, errNotToken
	}
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(sealed) != size+crc32.Size || !bytes.Equal(sealed[size:], checksum(sealed[:size])) {
		return nil, errDamaged
	}
	return sealed[:size], nil
}

func checksum(body []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
}
