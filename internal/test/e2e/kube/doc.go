// Package kube tests probemeshctl --kube against the lab's stand-in for an API server and its kubelets.
package kube
