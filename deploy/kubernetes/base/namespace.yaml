apiVersion: v1
kind: Namespace
metadata:
  name: probemesh
  labels:
    # No lower level admits the host's network. The server would pass as restricted.
    pod-security.kubernetes.io/enforce: privileged
