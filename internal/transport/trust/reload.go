package trust

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// Reload replaces the identity with what load returns, and logs the outcome. If load fails, the
// tokens stay as they are.
func (id Identity) Reload(log *slog.Logger, load func() (Identity, error)) (ok bool) {
	fresh, err := load()
	if err != nil {
		log.Error("keeping the old tokens", "error", err)
		return false
	}
	id.Replace(fresh)
	log.Info("read the tokens again", "fingerprints", strings.Join(id.Fingerprints(), ","))
	return true
}

// ReloadOnHangup calls Reload at each SIGHUP, until ctx ends.
func (id Identity) ReloadOnHangup(ctx context.Context, log *slog.Logger, load func() (Identity, error)) {
	OnHangup(ctx, func() { id.Reload(log, load) })
}

// OnHangup calls reload at each SIGHUP, until ctx ends. It is for a program that reads more than its tokens again.
func OnHangup(ctx context.Context, reload func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // Never stopped: a late one would kill a program that is cleaning up.
	go func() {
		for {
			select {
			case <-hangups:
				reload()
			case <-ctx.Done():
				return
			}
		}
	}()
}
