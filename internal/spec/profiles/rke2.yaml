version: 1
description: RKE2 with its default pod network, Canal VXLAN
source: https://github.com/rancher/rke2-docs/blob/9477b7b1df1f0bd431cdabbb39fbdcd21cb82602/docs/install/requirements.md
profiles: [rke2-base]
# 9099 is left out: only the node's own kubelet asks for Canal's health.
rules:
  - {from: all, to: all, ports: [8472/vxlan], purpose: Canal VXLAN}
