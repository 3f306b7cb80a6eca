package kubeapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var capabilities = map[corev1.Capability]lab.Capability{"NET_RAW": lab.NetRaw, "NET_ADMIN": lab.NetAdmin, "BPF": lab.BPF, "PERFMON": unix.CAP_PERFMON}

func (p *pod) container() (host *lab.Host, c lab.Container) {
	spec := p.Spec.Containers[0]
	for _, name := range spec.SecurityContext.Capabilities.Add {
		c.Capabilities = append(c.Capabilities, capabilities[name])
	}
	sources := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		if volume.HostPath != nil {
			sources[volume.Name] = volume.HostPath.Path
		}
	}
	c.Volumes = map[string]string{}
	for _, mount := range spec.VolumeMounts {
		c.Volumes[mount.MountPath] = sources[mount.Name]
	}
	if p.Spec.HostNetwork {
		return p.node.Host, c
	}
	return p.node.Pod, c
}

// exec speaks version 5 of the protocol, in which each message begins with the number of its stream.
func (a *API) exec(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	p := a.pods[r.PathValue("name")]
	a.mu.Unlock()
	switch {
	case p == nil:
		refuse(w, http.StatusNotFound, "no such pod")
		return
	case p.node.ExecError != "":
		refuse(w, http.StatusInternalServerError, p.node.ExecError)
		return
	}
	conn, err := (&websocket.Upgrader{Subprotocols: []string{remotecommand.StreamProtocolV5Name}}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	var writing sync.Mutex
	status := metav1.Status{Status: metav1.StatusSuccess}
	if code, err := a.run(p, r.URL.Query()["command"], conn, &writing); err != nil {
		status = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	} else if code != 0 {
		causes := []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code & 0xff)}}
		status = metav1.Status{Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{Causes: causes}}
	}
	// The client may have gone.
	_ = json.NewEncoder(stream{conn, &writing, remotecommand.StreamErr}).Encode(status)
	_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
}

// run returns the command's exit status. The command ends with its input, or is killed with its pod.
func (a *API) run(p *pod, command []string, conn *websocket.Conn, writing *sync.Mutex) (int, error) {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	go func() {
		select {
		case <-p.deleted:
			kill()
		case <-ctx.Done():
		}
	}()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.WaitDelay = []string{"PATH=/bin", "GORACE=atexit_sleep_ms=0"}, time.Second
	if p.Spec.Containers[0].Image == AgentImage {
		cmd.Env[0] = "PATH=" + a.programs + ":/bin"
	}
	cmd.Stdout, cmd.Stderr = stream{conn, writing, remotecommand.StreamStdOut}, stream{conn, writing, remotecommand.StreamStdErr}
	input, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	host, container := p.container()
	if err := host.StartIn(container, cmd); err != nil {
		return 0, err
	}
	go feed(input, conn)
	_ = cmd.Wait() // The status tells.
	return cmd.ProcessState.ExitCode(), nil
}

func feed(input io.WriteCloser, conn *websocket.Conn) {
	defer input.Close()
	for {
		_, message, err := conn.ReadMessage()
		if err != nil || len(message) == 0 || message[0] != remotecommand.StreamStdIn {
			return
		}
		if _, err := input.Write(message[1:]); err != nil {
			return
		}
	}
}

type stream struct {
	conn    *websocket.Conn
	writing *sync.Mutex
	number  byte
}

func (s stream) Write(data []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return len(data), s.conn.WriteMessage(websocket.BinaryMessage, append([]byte{s.number}, data...))
}
