package lab

import (
	"context"
	"errors"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab/build"
	"github.com/probemesh/probemesh/internal/test/lab/guest"
	"github.com/probemesh/probemesh/internal/test/lab/guest/job"
)

// BinariesVariable names a folder of binaries to test, instead of fresh builds.
const BinariesVariable = "PROBEMESH_LAB_BIN"

// guestVariable is set for tests that run in the guest.
const guestVariable = "PROBEMESH_LAB_GUEST"

// brokerDescriptor is where the sandbox inherits its line to the broker.
const brokerDescriptor = 3

// guestTestTimeout bounds one test in the guest.
const guestTestTimeout = 10 * time.Minute

var brokerClient = sync.OnceValue(func() *rpc.Client { return rpc.NewClient(os.NewFile(brokerDescriptor, "broker")) })

// Broker builds programs and runs the guest for the tests in the sandbox, when they first ask.
// Both may have to download, which the sandbox cannot. It is exported only for net/rpc.
type Broker struct {
	scratch  string
	cancel   context.CancelFunc
	binaries map[build.Flavor]func() (string, error)
	boot     func() (*guest.Guest, error)
}

// GuestOutcome is the broker's answer to a test that needs the guest.
type GuestOutcome struct {
	job.Result
	Unavailable string // why there is no guest; empty if there is one
}

func newBroker(ctx context.Context) (*Broker, error) {
	scratch, err := os.MkdirTemp("", "probemesh-lab-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	b := &Broker{scratch: scratch, cancel: cancel, binaries: map[build.Flavor]func() (string, error){}}
	for _, flavor := range []build.Flavor{build.Static, build.Race} {
		b.binaries[flavor] = sync.OnceValues(func() (string, error) {
			if given := os.Getenv(BinariesVariable); given != "" {
				return filepath.Abs(given)
			}
			folder := filepath.Join(scratch, string(flavor))
			return folder, build.Product(ctx, flavor, folder)
		})
	}
	b.boot = sync.OnceValues(func() (*guest.Guest, error) {
		if err := guest.Check(); err != nil {
			return nil, err
		}
		// Under emulation the race detector is too slow. The guest sees no file made after its boot.
		if _, err := b.binaries[build.Static](); err != nil {
			return nil, err
		}
		if err := build.Tests(ctx, build.Static, b.guestTests()); err != nil {
			return nil, err
		}
		booted, err := guest.Boot(ctx, scratch)
		if err == nil {
			context.AfterFunc(ctx, booted.Close)
		}
		return booted, err
	})
	return b, nil
}

func (b *Broker) guestTests() string { return filepath.Join(b.scratch, "guest.test") }

func (b *Broker) close() {
	b.cancel()
	_ = os.RemoveAll(b.scratch) // The tests have had their say.
}

// Binaries gives the folder of the product's programs.
func (b *Broker) Binaries(flavor build.Flavor, folder *string) (err error) {
	*folder, err = b.binaries[flavor]()
	return err
}

// GuestTest is a run of this package's test binary.
type GuestTest struct {
	Flags   []string
	Timeout time.Duration
}

// RunInGuest runs a test there. All calls share one guest.
func (b *Broker) RunInGuest(test GuestTest, outcome *GuestOutcome) error {
	booted, err := b.boot()
	if errors.Is(err, guest.ErrUnavailable) {
		outcome.Unavailable = err.Error()
		return nil
	}
	if err != nil {
		return err
	}
	binaries, err := b.binaries[build.Static]()
	if err != nil {
		return err
	}
	folder, err := os.Getwd()
	if err != nil {
		return err
	}
	outcome.Result, err = booted.Run(job.Job{
		// The test's own timeout comes first, since it prints where the test was stuck.
		Command: append([]string{b.guestTests(), "-test.timeout=" + test.Timeout.String()}, test.Flags...),
		Timeout: test.Timeout + time.Minute,
		Env:     append(os.Environ(), guestVariable+"=1", BinariesVariable+"="+binaries),
		Dir:     folder,
	})
	return err
}
