package main

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/probemesh/probemesh/server/internal/history"
)

// defaultDataDir is the folder of a server without --data-dir. Servers that share a host differ in
// the port of --listen, so each has its own.
func defaultDataDir(listen string) (string, error) {
	_, port, err := net.SplitHostPort(listen)
	if err != nil {
		return "", err
	}
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home folder")
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "probemesh", "server-"+port), nil
}

// openHistory returns the folder that it uses, or none if the history is in memory. A folder that
// nobody asked for is no reason to stop.
func (s *server) openHistory() (dir string, err error) {
	c := s.config
	if c.dataDir != "" {
		// The log and the page name files in it, to readers who are in another folder.
		if dir, err = filepath.Abs(c.dataDir); err == nil {
			s.history, err = history.Open(dir, c.keep, s.log)
		}
		return dir, err
	}
	if dir, err = defaultDataDir(c.listen); err == nil {
		s.history, err = history.Open(dir, c.keep, s.log)
	}
	if err == nil {
		return dir, nil
	}
	s.log.Warn("the history ends with this process; give --data-dir to keep it", "error", err)
	s.history, err = history.Open("", c.keep, s.log)
	return "", err
}
