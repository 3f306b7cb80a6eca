package kube

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	utilexec "k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// stallWait is how long an exec may make no progress. The API server gives up on a kubelet
	// after 30 seconds, and then says why.
	stallWait = 45 * time.Second
	chunkSize = 32 << 10
)

var errStalled = errors.New("it made no progress for " + stallWait.String())

// session is a command in a pod.
type session struct {
	input      *io.PipeWriter
	output     *bufio.Reader
	complaints complaints
	watchdog   *time.Timer
	hangUp     context.CancelCauseFunc
	answered   bool // The command has been heard from.

	ended chan struct{}
	err   error // may be read once it has ended
}

func (c *Client) exec(ctx context.Context, pod string, command []string) (*session, error) {
	request := c.api.Post().AbsPath(pathOf(core, c.namespace, "pods"), pod, "exec").
		Param("container", containerName).Param("stdin", "true").Param("stdout", "true").Param("stderr", "true")
	for _, word := range command {
		request.Param("command", word)
	}
	bySocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, request.URL().String())
	if err != nil {
		return nil, err
	}
	bySPDY, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, request.URL())
	if err != nil {
		return nil, err
	}
	executor, err := remotecommand.NewFallbackExecutor(bySocket, bySPDY, wantsSPDY)
	if err != nil {
		return nil, err
	}

	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	s := &session{input: input, output: bufio.NewReader(output), ended: make(chan struct{})}
	ctx, s.hangUp = context.WithCancelCause(ctx)
	s.watchdog = time.AfterFunc(stallWait, func() { s.hangUp(errStalled) })
	results := make(chan error, 1)
	go func() {
		results <- executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &s.complaints})
	}()
	go func() { // While it awaits an upgrade, the executor does not heed its context.
		select {
		case s.err = <-results:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			s.err = context.Cause(ctx)
		}
		stdin.Close()
		stdout.Close()
		close(s.ended)
	}()
	return s, nil
}

// wantsSPDY reports whether the older protocol may do better: before Kubernetes 1.30, and behind some
// proxies. It does not where the API server itself has failed to reach the kubelet.
func wantsSPDY(err error) bool {
	if refused, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
		status, ok := errors.AsType[*apierrors.StatusError](refused.Cause)
		return !ok || status.ErrStatus.Code < http.StatusInternalServerError
	}
	return httpstream.IsHTTPSProxyError(err)
}

func (s *session) Write(data []byte) (int, error) { return s.input.Write(data) }

func (s *session) Close() error {
	s.hangUp(nil)
	return nil
}

// send takes as long as it must on a slow line, if the bytes keep moving.
func (s *session) send(data []byte) error {
	for chunk := range slices.Chunk(data, chunkSize) {
		s.watchdog.Reset(stallWait)
		if _, err := s.Write(chunk); err != nil {
			return s.whyEnded()
		}
	}
	return nil
}

func (s *session) readLine() (string, error) {
	line, err := s.output.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", nil
	}
	if err != nil {
		return "", s.whyEnded()
	}
	s.answered = true
	return strings.TrimSpace(string(line)), nil
}

// whyEnded is for a session whose streams have closed.
func (s *session) whyEnded() error {
	<-s.ended
	_, exited := errors.AsType[utilexec.CodeExitError](s.err)
	switch {
	case s.err == nil || exited:
		return fail(pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, "The command that starts the agent ended, and said: %s", quote("", s.complaints.String(), "nothing"))
	case strings.Contains(s.err.Error(), "executable file not found"):
		return fail(pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, "The container has no shell: %v", s.err)
	case s.answered:
		return fail(pb.LoginFailure_LOGIN_FAILURE_EXEC, "The exec began, and broke off: %v", withoutURL(s.err))
	default:
		return fail(pb.LoginFailure_LOGIN_FAILURE_EXEC, "The exec failed: %v", withoutURL(s.err))
	}
}

// complaints keeps the beginning of a command's standard error.
type complaints struct {
	mu   sync.Mutex
	text []byte
}

func (c *complaints) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, data[:min(len(data), longestQuote-len(c.text))]...)
	return len(data), nil
}

func (c *complaints) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.text)
}
