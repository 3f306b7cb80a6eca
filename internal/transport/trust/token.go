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
	"encoding/hex"
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
)

const (
	operatorPrefix = "probemesh-operator-1."
	agentPrefix    = "probemesh-agent-1."
	secretSize     = 32
)

// Operator is the credential that orders runs.
type Operator struct {
	seed  []byte
	spare *Operator // the second token of a rotation, which is accepted too
}

// Agent is the credential that every agent of a mesh shares.
type Agent struct {
	secret   []byte
	operator ed25519.PublicKey
	spare    *Agent
}

// NewOperator creates the credential of a new mesh.
func NewOperator() Operator {
	seed := make([]byte, secretSize)
	rand.Read(seed)
	return Operator{seed: seed}
}

// Agent returns the credential of the operator's agents.
func (o Operator) Agent() Agent {
	agent := Agent{secret: derive(o.seed, "agent secret"), operator: public(o.key())}
	if o.spare != nil {
		agent.spare = new(o.spare.Agent())
	}
	return agent
}

// all returns the token in use, then the spare.
func (a Agent) all() []Agent {
	if a.spare == nil {
		return []Agent{a}
	}
	return []Agent{a, *a.spare}
}

// Fingerprint names the token in use, and is no secret. An operator token and its agent token have the same.
func (a Agent) Fingerprint() string { return fingerprint(a.operator) }

func fingerprint(operator ed25519.PublicKey) string {
	sum := sha256.Sum256(operator)
	return hex.EncodeToString(sum[:4])
}

// SpareGossipKey returns the gossip key of a rotation's second token, or nil.
func (a Agent) SpareGossipKey() []byte {
	if a.spare == nil {
		return nil
	}
	return a.spare.GossipKey()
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

// Token returns the token in use, as operator.token has it.
func (o Operator) Token() string { return operatorPrefix + seal(o.seed) }

// Token returns the token in use, as agent.token has it.
func (a Agent) Token() string { return agentPrefix + seal(slices.Concat(a.secret, a.operator)) }

var anyToken = regexp.MustCompile("(" + regexp.QuoteMeta(operatorPrefix) + "|" + regexp.QuoteMeta(agentPrefix) + `)[\w-]+`)

// Redact hides the tokens in a message, which may quote one that was given in the wrong place.
func Redact(message string) string { return anyToken.ReplaceAllString(message, "$1[hidden]") }

// IsTokenFile reports whether a file that was given for something else is a token file.
func IsTokenFile(text []byte) bool {
	for _, line := range tokenLines(string(text)) {
		return strings.HasPrefix(line, operatorPrefix) || strings.HasPrefix(line, agentPrefix)
	}
	return false
}

// The errors of parsing never quote the text, which may be a secret.
var (
	errNotToken      = errors.New("it is not a probemesh token; `probemeshctl init` writes a pair")
	errDamaged       = errors.New("the token is damaged or cut short; copy the file again")
	errAgentToken    = errors.New("it is an agent token, which cannot order probes; use operator.token")
	errOperatorToken = errors.New("it is the operator token, which should not be on nodes; use agent.token")
)

// ParseOperator reads one operator token.
func ParseOperator(token string) (Operator, error) {
	if strings.HasPrefix(token, agentPrefix) {
		return Operator{}, errAgentToken
	}
	seed, err := unseal(token, operatorPrefix, secretSize)
	return Operator{seed: seed}, err
}

// ParseAgent reads one agent token.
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
