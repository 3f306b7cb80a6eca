version: 1
description: Kubernetes as Kubespray sets it up; add a profile for the pod network
source: https://github.com/kubernetes-sigs/kubespray/blob/2ed6d5f0e569f8aa3a2eb0b45c43b2aebd40f1d7/docs/operations/port-requirements.md
roles:
  - {name: control-plane, required: true}
  - {name: etcd, otherwise: control-plane}
  - {name: worker, otherwise: all}
# A host that is only in the etcd group runs no kubelet, and does not call the API server.
# 22, 10257 and 10259 are left out: no other node needs them.
rules:
  - {from: [control-plane, worker], to: control-plane, ports: [6443/tls], purpose: API server}
  - {from: [control-plane, etcd], to: etcd, ports: [2379/tls], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380/tls], purpose: etcd peers}
  - {from: control-plane, to: [control-plane, worker], ports: [10250/tls], purpose: kubelet}
  - {from: [control-plane, worker], to: worker, ports: [30000-32767], purpose: NodePort services}
  - {from: [control-plane, worker], to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: control-plane, to: [joined+control-plane, joined+worker], ports: [10250/tls], expect: serving, purpose: kubelet}
