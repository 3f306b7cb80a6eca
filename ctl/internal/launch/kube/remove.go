package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// removeWait is how long the API server has to remove one object.
const removeWait = 10 * time.Second

// create lets a request finish once it is sent, so that no object can appear after its removal.
func (l *Launch) create(ctx context.Context, collection, name string, object, into any) error {
	leave, err := l.writes.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	err = l.client.post(context.WithoutCancel(ctx), collection, nil, object, into)
	// Only a refusal shows that nothing was made.
	if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code >= http.StatusInternalServerError {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.made = append(l.made, collection+"/"+name)
	}
	return err
}

// removeAll gives up at the first failure, which the rest would only repeat.
func (l *Launch) removeAll(ctx context.Context, paths []string) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var removals sync.WaitGroup
	for _, path := range paths {
		leave, err := l.writes.enter(ctx)
		if err != nil {
			break
		}
		removals.Go(func() {
			defer leave()
			bounded, cancel := context.WithTimeout(ctx, removeWait)
			defer cancel()
			if err := l.client.remove(bounded, path); err != nil {
				giveUp(err)
			}
		})
	}
	removals.Wait()
	return context.Cause(ctx)
}

// Remove ends the agents, and removes all that Start has made. The lease goes first: from then on,
// the cluster would see to the rest.
func (l *Launch) Remove() error {
	l.stop()
	l.background.Wait()
	if err := l.removeAll(context.Background(), slices.Compact(l.made)); err != nil {
		return fmt.Errorf("some of the run's objects may remain: %w; `kubectl delete -n %s jobs,services,pods -l %s` removes them", err, l.namespace, l.selector())
	}
	return nil
}
