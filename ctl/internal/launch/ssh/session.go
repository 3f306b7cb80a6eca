package ssh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// partingWait is how long a host gets to clean up and end the session, before ssh is killed.
	partingWait = 3 * time.Second
	// loginAllowance is what a host gets, beyond the time to answer, for a slow login or sudo.
	loginAllowance = 30 * time.Second
	chunkSize      = 32 << 10
)

// session is one ssh, with a POSIX shell at its far end.
type session struct {
	input      io.WriteCloser
	output     *bufio.Reader
	chatter    string // the last line of output that was not awaited
	complaints tail   // ssh's standard error, which has the host's too
	status     int
	ended      chan struct{} // complaints and status may be read once it is closed
	hangUp     context.CancelFunc

	// The watchdog hangs up on a host that makes no progress.
	watchdog *time.Timer
	patience time.Duration
	stalled  atomic.Bool
}

// sessionOverrides undoes the settings that would leave the far shell without its input. An ssh
// before 8.7 has none of them, and refuses their names.
func sessionOverrides(program string) []string {
	args := []string{"-o", "StdinNull=no", "-o", "SessionType=default", "-o", "ForkAfterAuthentication=no"}
	if exec.Command(program, append(args, "-V")...).Run() != nil {
		return nil
	}
	return args
}

// arguments leaves host keys, identities and the way to the host to the user's configuration. It
// overrides only what would prompt, garble the stream or outlast the run.
func (c *Client) arguments(target Target) []string {
	o, args := c.options, slices.Clone(c.overrides)
	for _, option := range []string{
		"BatchMode=yes", "LogLevel=ERROR", "ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no", "ControlMaster=no",
		"ServerAliveInterval=10", "ServerAliveCountMax=3", fmt.Sprintf("ConnectTimeout=%d", o.Timeout/time.Second),
	} {
		args = append(args, "-o", option)
	}
	for _, flag := range [][2]string{{"-l", target.User}, {"-i", target.KeyFile}, {"-i", o.KeyFile}} {
		if flag[1] != "" {
			args = append(args, flag[:]...)
		}
	}
	if target.Port != 0 {
		args = append(args, "-p", strconv.Itoa(int(target.Port)))
	}
	// Of two values for an -o the first counts, and of two for these flags the last.
	args = append(append(args, c.routeOptions(target.Route)...), "-T", "-a", "-x")
	if o.ConfigFile != "" {
		args = append(args, "-F", o.ConfigFile)
	}
	return append(args, "--", target.Host, "sh") // One word means the same to every login shell.
}

func (c *Client) open(ctx context.Context, target Target) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &session{ended: make(chan struct{}), patience: c.options.Timeout + loginAllowance}
	cmd := exec.Command(c.program, c.arguments(target)...)
	// BatchMode does not reach the ssh that goes to a jump host. Without a terminal it cannot prompt either.
	cmd.SysProcAttr, cmd.Env = &syscall.SysProcAttr{Setsid: true}, append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	output, far, err := os.Pipe() // Wait would close StdoutPipe before all was read.
	if err != nil {
		return nil, err
	}
	defer far.Close()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = far, &s.complaints, time.Second
	if s.input, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		output.Close()
		return nil, err
	}

	s.output = bufio.NewReader(output)
	ctx, s.hangUp = context.WithCancel(ctx)
	s.watchdog = time.AfterFunc(s.patience, func() {
		s.stalled.Store(true)
		s.hangUp()
	})
	go func() {
		_ = cmd.Wait() // The status tells.
		s.status = cmd.ProcessState.ExitCode()
		close(s.ended)
	}()
	c.sessions.Go(func() {
		<-ctx.Done()
		defer output.Close()
		s.watchdog.Stop()
		s.input.Close() // The far end takes that as the order to leave.
		select {
		case <-s.ended:
		case <-time.After(partingWait):
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // With its proxies. It may just have ended.
			<-s.ended
		}
	})
	return s, nil
}

func (s *session) Write(data []byte) (int, error) { return s.input.Write(data) }

func (s *session) Close() error {
	s.hangUp()
	return nil
}

// errEnded means that the session ended before its time. Its complaints say why.
var errEnded = errors.New("the session ended")

// send takes as long as it must on a slow line, if the bytes keep moving.
func (s *session) send(data []byte) error {
	for chunk := range slices.Chunk(data, chunkSize) {
		if _, err := s.Write(chunk); err != nil {
			return errEnded
		}
		s.watchdog.Reset(s.patience)
	}
	return nil
}

// await returns what follows a mark on the next line that has it. Other lines are the chatter of rc files.
func (s *session) await(mark string) (string, error) {
	for {
		line, err := s.output.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", errEnded
		}
		if rest, marked := strings.CutPrefix(string(line), mark); marked {
			s.watchdog.Reset(s.patience)
			return strings.TrimSpace(rest), nil
		}
		if len(strings.TrimSpace(string(line))) > 0 {
			s.chatter = string(line)
		}
	}
}

// abandon ends the session, and returns the best account of why it failed.
func (s *session) abandon(err error) error {
	s.hangUp()
	<-s.ended
	switch {
	case !errors.Is(err, errEnded):
		return err
	case s.stalled.Load():
		return stalledFailure(s.patience, string(s.complaints))
	case s.status == sshFailed:
		return sshFailure(string(s.complaints))
	default:
		return shellFailure(s.status, s.chatter+"\n"+string(s.complaints))
	}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const kept = 4 << 10
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(data), nil
}
