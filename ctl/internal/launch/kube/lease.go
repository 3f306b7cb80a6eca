package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// leaseTime is how long a run's objects outlast a probemeshctl that was killed.
const leaseTime = time.Minute

// job is as much of a batch/v1 Job as a lease takes.
type job struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              jobSpec `json:"spec"`
}

type jobSpec struct {
	Parallelism             int32                  `json:"parallelism"`
	ActiveDeadlineSeconds   int64                  `json:"activeDeadlineSeconds"`
	TTLSecondsAfterFinished int32                  `json:"ttlSecondsAfterFinished"`
	Template                corev1.PodTemplateSpec `json:"template"`
}

// lease is a Job that starts no pod, and owns the run's objects. Unless its deadline is put off, it
// fails, and the cluster removes it with all that it owns. No other kind of object can expire.
func (b blueprint) lease() job {
	return job{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: b.meta(b.name),
		Spec: jobSpec{ActiveDeadlineSeconds: int64(leaseTime / time.Second), Template: corev1.PodTemplateSpec{Spec: b.pod(probe, "", "").Spec}},
	}
}

// takeLease keeps the lease until ctx ends.
func (l *Launch) takeLease(ctx context.Context) error {
	var made job
	began, jobs := time.Now(), pathOf(batch, l.namespace, "jobs")
	if err := l.create(ctx, jobs, l.name, l.lease(), &made); err != nil {
		return err
	}
	l.owners = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: made.Name, UID: made.UID}}
	l.background.Go(func() {
		renewals := time.NewTicker(leaseTime / 6)
		defer renewals.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-renewals.C:
				patch := fmt.Appendf(nil, `{"spec": {"activeDeadlineSeconds": %d}}`, (time.Since(began)+leaseTime)/time.Second)
				request := l.client.request("PATCH", jobs+"/"+made.Name, nil).SetHeader("Content-Type", "application/merge-patch+json")
				_ = do(ctx, request.Throttle(nil).Body(patch), nil) // The next one may get through.
			}
		}
	})
	return nil
}
