apiVersion: v1
kind: List
items:
- apiVersion: cluster.x-k8s.io/v1beta1
  kind: Cluster
  metadata: {name: demo}
  spec:
    controlPlaneEndpoint: {host: "2001:db8::100", port: 443}
    clusterNetwork:
      apiServerPort: 7443
      pods: {cidrBlocks: [198.51.100.0/25]}
      services: {cidrBlocks: [198.51.100.128/25]}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata: {name: healthy, labels: {cluster.x-k8s.io/control-plane: ""}}
  status:
    phase: Running
    nodeRef: {name: cp1}
    addresses:
    - {type: InternalIP, address: 203.0.113.1}
    - {type: InternalIP, address: 192.0.2.1}
    - {type: InternalIP, address: "2001:db8::1"}
    conditions:
    - {type: Ready, status: "True"}
    - {type: Paused, status: "False"}
    - {type: UpToDate, status: "False"}
- apiVersion: cluster.x-k8s.io/v1beta1
  kind: Machine
  metadata: {name: about-to-join}
  spec:
    infrastructureRef: {kind: Metal3Machine, name: metal-a}
    providerID: metal3://default/rack1-u1/metal-a
    bootstrap: {data: PLANTED}
  status:
    phase: Provisioned
    addresses: [{type: InternalIP, address: 203.0.113.2}]
    conditions: [{type: NodeHealthy, status: "False", severity: Info, reason: WaitingForNodeRef}]
- apiVersion: cluster.x-k8s.io/v1beta1
  kind: Machine
  metadata: {name: stuck}
  status:
    phase: Provisioning
    conditions:
    - {type: Ready, status: "False", severity: Error, reason: Summary}
    - {type: BootstrapReady, status: "False", severity: Info, reason: Waiting}
    - type: InfrastructureReady
      status: "False"
      severity: Error
      reason: InstanceProvisionFailed
      message: "POST https://admin:PLANTED@cloud.example.com/run failed:\n  no capacity"
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata: {name: failed}
  status:
    phase: Failed
    deprecated: {v1beta1: {failureReason: CreateError, failureMessage: no such image}}
- apiVersion: machine.openshift.io/v1beta1
  kind: Machine
  metadata:
    name: openshift
    labels: {machine.openshift.io/cluster-api-machine-role: master}
    annotations: {metal3.io/BareMetalHost: machines/rack1-u2}
  status: {phase: Failed, errorReason: InvalidConfiguration, errorMessage: no such flavor}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata: {name: leaving, deletionTimestamp: "2025-01-01T00:00:00Z"}
  status: {phase: Running, nodeRef: {name: w9}}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata: {name: only-a-manifest}
