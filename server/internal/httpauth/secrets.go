package httpauth

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const (
	// shortestPassword makes guessing hopeless, since nothing slows a guesser down.
	shortestPassword    = 16
	largestPasswordFile = 4 << 10
)

type secrets struct {
	certificate  *tls.Certificate
	passwordFile string
	digest       []byte // of the password; if there is none it is nil, which nothing matches
}

func readSecrets(config Config) (*secrets, error) {
	s := new(secrets)
	if config.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--http-cert-file and --http-key-file: %w; give a certificate and its key, both in PEM", err)
		}
		s.certificate = &certificate
	}
	var err error
	switch {
	case config.PasswordFile != "":
		if err = s.loadPassword(config.PasswordFile); err != nil {
			err = fmt.Errorf("--http-password-file %s: %w; make one with `openssl rand -hex 16`", config.PasswordFile, err)
		}
	case config.OwnPasswordDir != "":
		err = s.loadOwnPassword(config.OwnPasswordDir)
	}
	return s, err
}

func (s *secrets) loadOwnPassword(dir string) error {
	path, err := KeepOwnPassword(dir)
	if err != nil {
		return fmt.Errorf("the page's password cannot be written: %w", err)
	}
	if err := s.loadPassword(path); err != nil {
		return fmt.Errorf("%s: %w; delete the file, and the server makes another", path, err)
	}
	return nil
}

func (s *secrets) loadPassword(path string) error {
	password, err := ReadPassword(path)
	s.passwordFile, s.digest = path, digestOf(password)
	return err
}

// ReadPassword returns the password in a file. Its errors leave the path for the caller to name.
func ReadPassword(path string) (string, error) {
	text, err := textfile.Read(path, largestPasswordFile)
	switch password := strings.TrimSpace(string(text)); {
	case err != nil:
		return "", err
	case trust.Redact(password) != password:
		return "", errors.New("it holds a token of the mesh, which readers must not have")
	case strings.ContainsAny(password, "\r\n"):
		return "", errors.New("it has several lines, and must hold the password alone")
	case len(password) < shortestPassword:
		return "", fmt.Errorf("the password has %d characters, and needs %d", len(password), shortestPassword)
	default:
		return password, nil
	}
}

// digestOf gives all passwords one length, so that the time of a comparison tells nothing.
func digestOf(password string) []byte {
	digest := sha256.Sum256([]byte(password))
	return digest[:]
}

func (s *secrets) accept(password string) bool {
	return subtle.ConstantTimeCompare(digestOf(password), s.digest) == 1
}
