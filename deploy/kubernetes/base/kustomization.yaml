apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: probemesh
resources:
  - namespace.yaml
  - agent.yaml
  - server.yaml
# The image of `make dist` has this name where it is imported on the nodes. If you push it to a registry, name that here.
images:
  - name: probemesh
    newName: localhost/probemesh
    newTag: local

# `probemeshctl init` writes these files, given this folder. Each token has a Secret of its own, so
# that no kubelet fetches the operator's for an agent.
#
# A new agent.token replaces the agents' pods. What the server mounts keeps its name, so that its pod
# stays, and with that the history: the kubelet updates the files, and the server reads them again.
secretGenerator:
  - name: probemesh-agent-token
    files: [agent.token]
  - name: probemesh-operator-token
    files: [operator.token]
    options: {disableNameSuffixHash: true}
configMapGenerator:
  - name: probemesh-spec
    files: [probemesh.yaml]
    options: {disableNameSuffixHash: true}
