# Shows the agents each node's /etc/nsswitch.conf. On a node that has none, the agent's pod then does not start.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: probemesh-agent}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: nsswitch, hostPath: {path: /etc/nsswitch.conf, type: File}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: nsswitch, mountPath: /host/etc/nsswitch.conf, readOnly: true}
