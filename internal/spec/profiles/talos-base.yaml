version: 1
description: Talos Linux without a pod network
source: https://github.com/siderolabs/talos/blob/392c4798f0bff7cb4518609deae7c90581f013f5/website/content/v1.9/talos-guides/network/ingress-firewall.md
roles:
  - {name: control-plane, required: true}
rules:
  - {from: all, to: control-plane, ports: [6443/tls], purpose: API server}
  - {from: all, to: control-plane, ports: [50001], purpose: Talos trustd}
  - {from: control-plane, to: all, ports: [50000], purpose: Talos apid}
  - {from: control-plane, to: control-plane, ports: [2379/tls, 2380/tls], purpose: etcd}
  - {from: control-plane, to: all, ports: [10250/tls], purpose: kubelet}
  - {from: all, to: joined+control-plane, ports: [6443/tls], expect: serving, purpose: API server}
  - {from: all, to: joined+control-plane, ports: [50001], expect: serving, purpose: Talos trustd}
  - {from: control-plane, to: joined, ports: [50000], expect: serving, purpose: Talos apid}
  - {from: control-plane, to: joined+control-plane, ports: [2379/tls, 2380/tls], expect: serving, purpose: etcd}
  - {from: control-plane, to: joined, ports: [10250/tls], expect: serving, purpose: kubelet}
