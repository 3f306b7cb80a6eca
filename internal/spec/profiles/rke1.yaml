version: 1
description: Kubernetes as RKE1 sets it up; add a profile for the pod network, such as flannel for Canal
source: https://github.com/rancher/rke/blob/0148c402c6ac06e1442ffff0a52ed84030b66611/cluster/network.go
roles:
  - {name: control-plane, required: true}
  - {name: etcd, otherwise: control-plane}
  - {name: worker, otherwise: all}
# Every node runs a kubelet, whatever its role.
rules:
  - {from: all, to: control-plane, ports: [6443/tls], purpose: API server}
  - {from: [control-plane, etcd], to: etcd, ports: [2379/tls], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380/tls], purpose: etcd peers}
  - {from: control-plane, to: all, ports: [10250/tls], purpose: kubelet}
  - {from: all, to: worker, ports: [30000-32767], purpose: NodePort services}
  - {from: all, to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: control-plane, to: joined, ports: [10250/tls], expect: serving, purpose: kubelet}
