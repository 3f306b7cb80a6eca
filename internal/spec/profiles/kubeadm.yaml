version: 1
description: Kubernetes as kubeadm sets it up; add a profile for the pod network
source: https://github.com/kubernetes/website/blob/01d82c5662e3a46f6dbaeee9c8bd81ab1ba116ed/content/en/docs/reference/networking/ports-and-protocols.md
roles:
  - {name: control-plane, required: true}
  - {name: etcd, otherwise: control-plane}
  - {name: worker, otherwise: all}
# 10256, 10257 and 10259 are left out: no other node needs them.
rules:
  - {from: all, to: control-plane, ports: [6443/tls], purpose: API server}
  - {from: [control-plane, etcd], to: etcd, ports: [2379/tls], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380/tls], purpose: etcd peers}
  - {from: control-plane, to: all, ports: [10250/tls], purpose: kubelet}
  - {from: all, to: worker, ports: [30000-32767], purpose: NodePort services}
  # etcd need not be serving on a joined node: the cluster may use an external one.
  - {from: all, to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: control-plane, to: [joined+control-plane, joined+worker], ports: [10250/tls], expect: serving, purpose: kubelet}
