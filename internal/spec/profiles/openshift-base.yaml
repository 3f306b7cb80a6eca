version: 1
description: OpenShift 4 and OKD without a pod network
source:
  - https://github.com/openshift/openshift-docs/blob/0040049c1f2858c2106b1d1801f308d1cbc5c10e/modules/installation-network-user-infra.adoc
  - https://github.com/openshift/openshift-docs/blob/0ad95cf941523641a668b62afc1a82ee64896a20/modules/installation-load-balancing-user-infra.adoc
  - https://github.com/openshift/ovn-kubernetes/blob/0175f533f8e28bc05414736795cac0fedea19d50/go-controller/pkg/node/OCP_HACKS.go
  - https://github.com/openshift/installer/blob/0933248541deac21aec3bcb4e27daa6bd9ddbbc6/upi/aws/cloudformation/03_cluster_security.yaml
roles:
  - {name: control-plane, required: true}
# The manual also lists ping, 1936 and all of 10250-10259, which the installer's own security groups do not admit.
rules:
  - {from: all, to: control-plane, ports: [6443/tls], purpose: API server}
  - {from: control-plane, to: control-plane, ports: [2379/tls, 2380/tls], purpose: etcd}
  - {from: all, to: all, ports: [10250/tls], purpose: kubelet}
  - {from: all, to: control-plane, ports: [10257, 10259], purpose: controller manager and scheduler}
  - {from: all, to: all, ports: [9000-9999, 9000-9999/udp], purpose: host services}
  - {from: all, to: all, ports: [30000-32767, 30000-32767/udp], purpose: NodePort services}
  # A machine fetches its configuration before it joins. Afterwards it rejects this port on purpose.
  - {from: candidate, to: control-plane, ports: [22623], purpose: machine config server}
  - {from: joined, to: control-plane, ports: [22623], expect: either, purpose: machine config server}
  - {from: candidate, to: joined+control-plane, ports: [22623], expect: serving, purpose: machine config server}
  - {from: all, to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: control-plane, to: joined+control-plane, ports: [2379/tls, 2380/tls], expect: serving, purpose: etcd}
  - {from: all, to: joined, ports: [10250/tls], expect: serving, purpose: kubelet}
