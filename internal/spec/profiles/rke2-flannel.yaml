version: 1
description: RKE2 with Flannel, whose VXLAN it puts on 4789
source: https://github.com/rancher/rke2-docs/blob/9477b7b1df1f0bd431cdabbb39fbdcd21cb82602/docs/install/requirements.md
profiles: [rke2-base]
rules:
  - {from: all, to: all, ports: [4789/vxlan], purpose: Flannel VXLAN}
