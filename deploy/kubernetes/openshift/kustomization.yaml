apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - scc.yaml
patches:
  - target: {kind: Namespace}
    patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: probemesh
        labels:
          security.openshift.io/scc.podSecurityLabelSync: "false"
        annotations:
          openshift.io/node-selector: "" # A default selector would keep agents off some nodes.
  # The SCC hostnetwork-v2 gives the server a user and a group from the namespace's range.
  - target: {kind: Deployment, name: probemesh-server}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
      - {op: remove, path: /spec/template/spec/securityContext/fsGroup}
