# Keeps the server's history on a claim, so that it outlasts the pod. It needs a default StorageClass,
# or a storageClassName in claim.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - claim.yaml
patches:
  - path: server.yaml
