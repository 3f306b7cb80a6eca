version: 1
description: k0s without a pod network
source: https://github.com/k0sproject/k0s/blob/06cd50668cdc8825337c41a999ddacc74bccaf62/docs/networking.md
roles:
  - {name: controller, otherwise: control-plane, required: true}
  - {name: worker, otherwise: all}
# A controller runs no kubelet unless it is a worker too. 2379 is left out: etcd takes clients on loopback only.
rules:
  - {from: [controller, worker], to: controller, ports: [6443/tls], purpose: API server}
  - {from: controller, to: controller, ports: [9443/tls], purpose: k0s join API}
  - {from: controller, to: controller, ports: [2380/tls], purpose: etcd peers}
  - {from: worker, to: controller, ports: [8132], purpose: Konnectivity}
  - {from: [controller, worker], to: worker, ports: [10250/tls], purpose: kubelet}
  # The others need not be serving: a cluster may do without etcd, Konnectivity and the join API.
  - {from: [controller, worker], to: joined+controller, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: [controller, worker], to: joined+worker, ports: [10250/tls], expect: serving, purpose: kubelet}
