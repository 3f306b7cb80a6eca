// Package deploy tests the files under deploy/: it runs the real programs as they prescribe, and has
// systemd and Kubernetes read them. The test of the manifests needs the build tag kubernetes.
package deploy
