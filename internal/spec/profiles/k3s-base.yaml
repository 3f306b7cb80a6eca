version: 1
description: K3s without a pod network
source: https://github.com/k3s-io/docs/blob/005d295410cd2ed4539880c00e0cd3fa62f1b64d/docs/installation/requirements.md
roles:
  - {name: server, otherwise: control-plane, required: true}
  - {name: etcd, otherwise: server}
rules:
  - {from: all, to: server, ports: [6443/tls], purpose: API server and supervisor}
  - {from: [server, etcd], to: etcd, ports: [2379/tls], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380/tls], purpose: etcd peers}
  - {from: all, to: all, ports: [10250/tls], purpose: kubelet}
  # etcd need not be serving on a joined node: the cluster may use SQLite or an external database.
  - {from: all, to: joined+server, ports: [6443/tls], expect: serving, purpose: API server and supervisor}
  - {from: all, to: joined, ports: [10250/tls], expect: serving, purpose: kubelet}
