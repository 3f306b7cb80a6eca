# Opens the server's page and metrics on port 9049 of its node and of its Service. Put tls.crt, tls.key and password in this folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
secretGenerator:
  - name: probemesh-https
    namespace: probemesh
    files: [tls.crt, tls.key, password]
    options: {disableNameSuffixHash: true} # The pod stays, and reads the new files.
patches:
  - path: server.yaml
