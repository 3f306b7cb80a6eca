apiVersion: v1
kind: Namespace
metadata:
  name: probemesh
  labels:
    # No lower level admits the host's network.
    pod-security.kubernetes.io/enforce: privileged
