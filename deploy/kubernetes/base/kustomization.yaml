apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: probemesh
resources:
  - namespace.yaml
  - agent.yaml
  - server.yaml
images:
  - name: probemesh
    newName: registry.example.com/probemesh
    newTag: VERSION

# `probemeshctl init` writes these files, given this folder. Each token has a Secret of its own, so
# that no kubelet fetches the operator's for an agent. A changed file replaces the pods that use it.
secretGenerator:
  - name: probemesh-agent-token
    files: [agent.token]
  - name: probemesh-operator-token
    files: [operator.token]
configMapGenerator:
  - name: probemesh-spec
    files: [probemesh.yaml]
