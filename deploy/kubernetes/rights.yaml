# What `probemeshctl --kube` needs, for a user who is no cluster administrator:
#
#   kubectl apply -f rights.yaml
#   kubectl create clusterrolebinding probemesh-read --clusterrole probemesh-read --user NAME
#   kubectl create rolebinding probemesh-run --clusterrole probemesh-run --user NAME --namespace NAMESPACE
#
# Whoever may create pods in a namespace that admits the host's network can become root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: probemesh-read
rules:
  - {apiGroups: [""], resources: [nodes, services, pods, namespaces], verbs: [get, list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies], verbs: [list]}
  - {apiGroups: [crd.projectcalico.org], resources: [networkpolicies, globalnetworkpolicies], verbs: [list]}
  - {apiGroups: [crd.antrea.io], resources: [networkpolicies, clusternetworkpolicies], verbs: [list]}
  - {apiGroups: [k8s.ovn.org], resources: [egressfirewalls], verbs: [list]}
  - {apiGroups: [policy.networking.k8s.io], resources: [adminnetworkpolicies, baselineadminnetworkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: probemesh-run
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, watch, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [events], verbs: [watch]}
  - {apiGroups: [""], resources: [services], verbs: [create, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]}
