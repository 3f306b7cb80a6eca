// Package httpauth is the server's HTTP listener, which decides who may read. The page always takes a
// password. Beyond loopback it takes TLS too, and so do the metrics.
package httpauth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/probemesh/probemesh/internal/transport/connlimit"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// DefaultAddress is on loopback, and so needs no secrets from the operator.
const DefaultAddress = "127.0.0.1:9049"

// Off is the address that asks for no door.
const Off = "off"

const (
	readTimeout    = 10 * time.Second
	writeTimeout   = 2 * time.Minute
	largestHeaders = 16 << 10
)

// Config says where to listen, and names the files of the secrets.
type Config struct {
	Address                         string
	CertFile, KeyFile, PasswordFile string
	// OwnPasswordDir is where the server keeps its own password, if there is no PasswordFile. With
	// neither, nobody can read the page.
	OwnPasswordDir string
}

// AddFlags lets the command line fill in the Config.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Address, "http-listen", DefaultAddress, "`[IP]:PORT` to serve the page, metrics and health on, or off; beyond loopback it needs the next three")
	flags.StringVar(&c.CertFile, "http-cert-file", "", "PEM `file` with the certificate for HTTPS")
	flags.StringVar(&c.KeyFile, "http-key-file", "", "PEM `file` with its private key")
	flags.StringVar(&c.PasswordFile, "http-password-file", "", "`file` with a password for the page and the metrics; without one the server makes its own, for the page")
}

// Door is an open listener.
type Door struct {
	config   Config
	listener net.Listener
	secrets  atomic.Pointer[secrets]
}

// Open reads the secrets and listens.
func Open(ctx context.Context, config Config) (*Door, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Address)
	if err != nil {
		return nil, fmt.Errorf("--http-listen: %w; write it like %s", err, DefaultAddress)
	}
	switch {
	case (config.CertFile == "") != (config.KeyFile == ""):
		return nil, errors.New("--http-cert-file and --http-key-file go together; give both")
	case !address.IP.IsLoopback() && (config.CertFile == "" || config.PasswordFile == ""):
		return nil, fmt.Errorf("--http-listen %s is open to other hosts, and the page shows the whole network; "+
			"give --http-cert-file, --http-key-file and --http-password-file, or keep to %s", config.Address, DefaultAddress)
	}
	d := &Door{config: config}
	if err := d.Reload(); err != nil {
		return nil, err
	}
	d.listener, err = rpc.Listen(ctx, address.String(), "--http-listen")
	return d, err
}

// Reload reads the secrets again. If one is bad, all stay as they were.
func (d *Door) Reload() error {
	fresh, err := readSecrets(d.config)
	if err == nil {
		d.secrets.Store(fresh)
	}
	return err
}

// URL is where the door listens.
func (d *Door) URL() string {
	if d.config.CertFile != "" {
		return "https://" + d.listener.Addr().String()
	}
	return "http://" + d.listener.Addr().String()
}

// PasswordFile is where the password of the page is, or empty if it is nowhere.
func (d *Door) PasswordFile() string { return d.secrets.Load().passwordFile }

// Routes are what the door serves, by who may read it.
type Routes struct {
	// Health needs no password: a kubelet's probes have none.
	Health *http.ServeMux
	// Metrics needs one only if the operator gave one, so it must show no route and no rule.
	Metrics *http.ServeMux
	// Page is all the rest.
	Page http.Handler
}

// Serve answers until ctx ends.
func (d *Door) Serve(ctx context.Context, routes Routes, log *slog.Logger) error {
	server := &http.Server{
		Handler: d.guard(routes), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: writeTimeout, MaxHeaderBytes: largestHeaders,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	listener := d.listener
	if d.config.CertFile != "" {
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.secrets.Load().certificate, nil },
		})
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type connKey struct{}

// admit frees a reader's connection from the limits on strangers.
func admit(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(*connlimit.Conn); ok {
		conn.Admit()
	}
}
