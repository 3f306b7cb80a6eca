package kube

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestAPodIsWaitedForOnlyWhileThereIsHope(t *testing.T) {
	created := time.Unix(0, 0)
	in := func(state corev1.ContainerState, conditions ...corev1.PodCondition) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{
			StartTime: &metav1.Time{Time: created}, Conditions: conditions,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "a sidecar"}, {Name: containerName, State: state}},
		}}
	}
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	creating := waiting("ContainerCreating")
	sandboxed := corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}
	const hope = pb.LoginFailure_LOGIN_FAILURE_UNSPECIFIED

	for name, c := range map[string]struct {
		pod     *corev1.Pod
		warning string
		waited  time.Duration
		want    pb.LoginFailure
	}{
		"a slow pull":                   {in(creating), "", startWait, hope},
		"one that is too slow":          {in(creating), "", startWait + time.Second, pb.LoginFailure_LOGIN_FAILURE_PENDING},
		"a pull that failed":            {in(waiting("ImagePullBackOff")), "", 0, pb.LoginFailure_LOGIN_FAILURE_IMAGE},
		"a first sandbox that failed":   {in(creating), "FailedCreatePodSandBox", retryWait, hope},
		"a second one that failed":      {in(creating), "FailedCreatePodSandBox", retryWait + time.Second, pb.LoginFailure_LOGIN_FAILURE_SANDBOX},
		"a second one that worked":      {in(creating, sandboxed), "FailedCreatePodSandBox", retryWait + time.Second, hope},
		"a warning that stops nothing":  {in(creating), "DNSConfigForming", retryWait + time.Second, hope},
		"a kubelet that is busy":        {new(corev1.Pod), "", noticeWait, hope},
		"a kubelet that has just gone":  {new(corev1.Pod), "", noticeWait + time.Second, pb.LoginFailure_LOGIN_FAILURE_KUBELET_SILENT},
		"a watch that has said nothing": {nil, "", noticeWait + time.Second, hope},
		"no address yet":                {in(corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}), "", 0, hope},
		"an image without sleep":        {in(waiting("RunContainerError")), "", 0, pb.LoginFailure_LOGIN_FAILURE_NOT_RUN},
	} {
		state := podState{pod: c.pod}
		state.warn(&corev1.Event{Reason: c.warning, Count: 1}, created)
		running, err := state.judge(created, created.Add(c.waited), startWait)
		if got, _ := errors.AsType[failure](err); running || got.kind != c.want {
			t.Errorf("%s: running is %t and the failure %v, want %v", name, running, got.kind, c.want)
		}
	}
}
