package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	// startWait is how long a pod may take while nothing is known to be wrong, as when an image comes slowly.
	startWait = 2 * time.Minute
	// noticeWait is how long a kubelet may take to notice a pod. After as long a silence, its Node is marked.
	noticeWait = 50 * time.Second
	// retryWait allows a kubelet a second attempt at a sandbox. Some plug-ins fail the first while they find an address.
	retryWait = 20 * time.Second

	longestQuote = 600
)

// failure is why a pod has no agent.
type failure struct {
	kind    pb.LoginFailure
	reasons []string
}

func (f failure) Error() string { return strings.Join(f.reasons, " ") }

func fail(kind pb.LoginFailure, format string, args ...any) failure {
	return failure{kind, []string{oneLine(fmt.Sprintf(format, args...))}}
}

// oneLine bounds what the cluster has said.
func oneLine(text string) string {
	runes := []rune(words.Clean(strings.Join(strings.Fields(text), " ")))
	if len(runes) > longestQuote {
		runes = append(runes[:longestQuote-1], '…')
	}
	return string(runes)
}

// quote joins a reason and its message, of which either may be empty.
func quote(reason, message, otherwise string) string {
	if reason+message == "" {
		return otherwise
	}
	return oneLine(strings.Join(each.Where([]string{reason, message}, func(part string) bool { return part != "" }), ": "))
}

// podState is a pod on its way to running.
type podState struct {
	pod     *corev1.Pod // nil until the watch has shown it
	deleted bool

	warning     *corev1.Event // the last about its sandbox or its volumes
	firstWarned time.Time
}

// obstacles has the reasons of the events with which a kubelet fails before it starts a container.
var obstacles = map[string]pb.LoginFailure{
	"FailedCreatePodSandBox": pb.LoginFailure_LOGIN_FAILURE_SANDBOX,
	"NetworkNotReady":        pb.LoginFailure_LOGIN_FAILURE_SANDBOX,
	"FailedMount":            pb.LoginFailure_LOGIN_FAILURE_NOT_RUN,
}

func (s *podState) warn(event *corev1.Event, now time.Time) {
	if _, known := obstacles[event.Reason]; !known {
		return
	}
	if s.warning == nil {
		s.firstWarned = now
	}
	s.warning = event
}

// judge returns neither true nor an error while the pod is worth waiting for.
func (s podState) judge(created, now time.Time, patience time.Duration) (running bool, err error) {
	var status corev1.PodStatus
	if s.pod != nil {
		status = s.pod.Status
	}
	var container corev1.ContainerState
	if i := slices.IndexFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == containerName }); i >= 0 {
		container = status.ContainerStatuses[i].State
	}
	var waiting corev1.ContainerStateWaiting
	if container.Waiting != nil {
		waiting = *container.Waiting
	}
	const said = "The kubelet says: %s"

	switch waited := now.Sub(created); {
	case s.deleted:
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_NOT_SCHEDULED, "Something else deleted the pod.")
	case container.Running != nil && (status.PodIP != "" || s.pod.Spec.HostNetwork):
		return true, nil
	case status.Phase == corev1.PodFailed && status.Reason != "":
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_NOT_SCHEDULED, said, quote(status.Reason, status.Message, ""))
	case container.Terminated != nil:
		ended := container.Terminated
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, "The container ended with status %d: %s", ended.ExitCode, quote(ended.Reason, ended.Message, "no reason is given"))
	case strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable":
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_IMAGE, said, quote(waiting.Reason, waiting.Message, ""))
	case strings.HasSuffix(waiting.Reason, "Error"):
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, said, quote(waiting.Reason, waiting.Message, ""))
	case s.obstructed(status, now):
		return false, fail(obstacles[s.warning.Reason], said, quote(s.warning.Reason, s.warning.Message, ""))
	case s.pod != nil && status.StartTime == nil && waited > noticeWait:
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_KUBELET_SILENT, "The kubelet did not take the pod up within %s.", noticeWait)
	case waited > patience:
		return false, fail(pb.LoginFailure_LOGIN_FAILURE_PENDING, "After %s, its state was %s.", patience, quote(waiting.Reason, waiting.Message, "unknown"))
	}
	return false, nil
}

// obstructed reports whether a warning has lasted, and the pod has not got past it since.
func (s podState) obstructed(status corev1.PodStatus, now time.Time) bool {
	hasSandbox := slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
	const persistent = 5 // Some attempts are seconds apart.
	return s.warning != nil && !hasSandbox && (s.warning.Count >= persistent || now.Sub(s.firstWarned) > retryWait)
}
