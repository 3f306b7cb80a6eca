// Package kubelets tests probemeshctl --kube and the supplied manifests on a real cluster in the
// lab's guest. Its tests take the build tag kubernetes; `make test-kubelets` runs them.
package kubelets
