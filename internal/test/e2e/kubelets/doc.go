// Package kubelets tests probemeshctl --kube and the supplied manifests on a real cluster in the
// lab's guest. Its tests take the build tag kubernetes; `make test-kubelets` runs them.
//
// They take root, 6 GB and up to an hour on two cores. From Debian they need containerd, runc,
// containernetworking-plugins, conntrack, iptables, busybox-static and openssl. On the PATH they need
// Kubernetes' server, node and client programs, etcd and coredns, which conda-forge has.
package kubelets
