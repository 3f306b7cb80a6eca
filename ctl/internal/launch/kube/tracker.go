package kube

import (
	"context"
	"encoding/json"
	"net/url"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// rewatchPause keeps a watch that fails at once from becoming a flood.
const rewatchPause = 2 * time.Second

// tracker is what the API has told of one pod so far.
type tracker struct {
	mu      sync.Mutex
	state   podState
	changed chan struct{}
}

func newTracker() *tracker { return &tracker{changed: make(chan struct{}, 1)} }

func (t *tracker) update(change func(*podState)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.state)
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// await returns the pod once it runs, or why it will not.
func (t *tracker) await(ctx context.Context, patience time.Duration) (*corev1.Pod, error) {
	created, clock := time.Now(), time.NewTicker(time.Second)
	defer clock.Stop()
	for {
		t.mu.Lock()
		state := t.state
		t.mu.Unlock()
		if running, err := state.judge(created, time.Now(), patience); running || err != nil {
			return state.pod, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-t.changed:
		case <-clock.C:
		}
	}
}

// track feeds the trackers from two watches, however many pods there are, until ctx ends.
func (l *Launch) track(ctx context.Context, trackers map[string]*tracker) {
	l.background.Go(func() {
		follow(ctx, l.client, "pods", url.Values{"labelSelector": {l.selector()}}, func(kind watch.EventType, pod *corev1.Pod) {
			if t := trackers[pod.Name]; t != nil {
				t.update(func(s *podState) { s.pod, s.deleted = pod, kind == watch.Deleted })
			}
		})
	})
	// Only events say why a pod gets no sandbox. A user who may not read them waits longer, and learns less.
	l.background.Go(func() {
		follow(ctx, l.client, "events", url.Values{"fieldSelector": {"type=Warning,involvedObject.kind=Pod"}}, func(_ watch.EventType, event *corev1.Event) {
			if t := trackers[event.InvolvedObject.Name]; t != nil {
				t.update(func(s *podState) { s.warn(event, time.Now()) })
			}
		})
	})
}

// follow hands over each object that there is, and each change. It starts afresh when a watch ends.
func follow[T any](ctx context.Context, c *Client, resource string, query url.Values, handle func(watch.EventType, *T)) {
	query.Set("watch", "true")
	for ctx.Err() == nil {
		if stream, err := c.request("GET", pathOf(core, c.namespace, resource), query).Stream(ctx); err == nil {
			for decoder := json.NewDecoder(stream); ; {
				var change struct {
					Type   watch.EventType
					Object T
				}
				if decoder.Decode(&change) != nil || change.Type == watch.Error {
					break
				}
				handle(change.Type, &change.Object)
			}
			stream.Close()
		}
		pause(ctx, rewatchPause)
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
