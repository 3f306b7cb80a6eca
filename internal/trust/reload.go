package trust

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// ReloadOnHangup replaces the identity with what load returns at each SIGHUP, until ctx ends.
// If load fails, the tokens stay as they are.
func (id Identity) ReloadOnHangup(ctx context.Context, log *slog.Logger, load func() (Identity, error)) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // Never stopped: a late one would kill a program that is cleaning up.
	go func() {
		for {
			select {
			case <-hangups:
			case <-ctx.Done():
				return
			}
			fresh, err := load()
			if err != nil {
				log.Error("keeping the old tokens", "error", err)
				continue
			}
			id.Replace(fresh)
			log.Info("read the tokens again", "fingerprints", strings.Join(id.Fingerprints(), ","))
		}
	}()
}
