// Package pods tests the paths of the pod network, from the hosts' side and between probe pods.
package pods
