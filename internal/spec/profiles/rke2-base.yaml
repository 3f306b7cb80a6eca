version: 1
description: RKE2 without a pod network
source: https://github.com/rancher/rke2-docs/blob/9477b7b1df1f0bd431cdabbb39fbdcd21cb82602/docs/install/requirements.md
roles:
  - {name: server, otherwise: control-plane, required: true}
  - {name: etcd, otherwise: server}
# 2381 is left out: etcd's metrics are optional.
rules:
  - {from: all, to: server, ports: [6443/tls], purpose: API server}
  # A node that only runs etcd has a supervisor too, by which others join.
  - {from: all, to: [server, etcd], ports: [9345/tls], purpose: RKE2 supervisor}
  - {from: [server, etcd], to: etcd, ports: [2379/tls], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380/tls], purpose: etcd peers}
  - {from: all, to: all, ports: [10250/tls], purpose: kubelet}
  - {from: all, to: all, ports: [30000-32767], purpose: NodePort services}
  # etcd need not be serving on a joined node: servers may leave it to others.
  - {from: all, to: joined+server, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: all, to: [joined+server, joined+etcd], ports: [9345/tls], expect: serving, purpose: RKE2 supervisor}
  - {from: all, to: joined, ports: [10250/tls], expect: serving, purpose: kubelet}
