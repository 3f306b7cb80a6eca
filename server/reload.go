package main

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/probemesh/probemesh/internal/transport/trust"
)

// changePoll is far below the minute that a kubelet may take to update a mounted file.
const changePoll = time.Second

// part is a part of the configuration that can be read again. A bad one stays as it was, and holds no other back.
type part struct {
	name   string
	files  []string
	reload func() (ok bool)
}

// parts has the spec last, since it starts a run, which needs the tokens.
func (s *server) parts() []part {
	files := s.config.files()
	parts := []part{{"tokens", files["tokens"], func() bool { return s.coordinator.Identity.Reload(s.log, s.config.identity) }}}
	if s.door != nil {
		parts = append(parts, part{"http", files["http"], s.logged("HTTP secrets", s.door.Reload)})
	}
	if s.schedule != nil {
		parts = append(parts, part{"spec", files["spec"], s.logged("spec", s.schedule.Reload)})
	}
	return parts
}

// keepReloading reads every part again at SIGHUP, and with --reload-on-change each whose files differ from seen.
func (s *server) keepReloading(ctx context.Context, seen digests) {
	parts := s.parts()
	for _, p := range parts {
		s.metrics.Loaded(p.name, true)
	}
	var oneAtATime sync.Mutex
	reload := func(wanted func(part) bool) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		for _, p := range parts {
			if wanted(p) {
				s.metrics.Loaded(p.name, p.reload())
			}
		}
	}
	trust.OnHangup(ctx, func() { reload(func(part) bool { return true }) })
	if !s.config.reloadOnChange {
		return
	}
	go func() {
		for tick := time.Tick(changePoll); ; {
			select {
			case <-tick:
				reload(func(p part) bool { return seen.update(p.files) })
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (s *server) logged(what string, reload func() error) func() (ok bool) {
	return func() bool {
		if err := reload(); err != nil {
			s.log.Error("keeping the old "+what, "error", trust.Redact(err.Error()))
			return false
		}
		s.log.Info("read the " + what + " again")
		return true
	}
}

// digests tells files apart by their content, and by where their links lead. A kubelet swaps a link
// when any file of a volume changes, such as a CA that the spec names.
type digests map[string][sha256.Size]byte

func (d digests) update(paths []string) (changed bool) {
	for _, path := range paths {
		target, _ := filepath.EvalSymlinks(path) // The reload says why a file cannot be read.
		var content []byte
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // A pipe can be read only once.
			content, _ = os.ReadFile(path)
		}
		digest := sha256.Sum256(append(content, target...))
		changed = changed || digest != d[path]
		d[path] = digest
	}
	return changed
}
