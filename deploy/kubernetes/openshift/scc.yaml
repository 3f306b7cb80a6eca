# What the agent's pods ask for, and no more.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: probemesh-agent
priority: 0
allowHostNetwork: true
allowHostPorts: true
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostPID: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowedCapabilities: [NET_RAW, NET_ADMIN, BPF, PERFMON]
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: MustRunAs}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [hostPath, secret]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: probemesh-agent
  namespace: probemesh
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [probemesh-agent]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: probemesh-agent
  namespace: probemesh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: probemesh-agent
subjects:
  - kind: ServiceAccount
    name: probemesh-agent
    namespace: probemesh
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: probemesh-server
  namespace: probemesh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:openshift:scc:hostnetwork-v2
subjects:
  - kind: ServiceAccount
    name: probemesh-server
    namespace: probemesh
