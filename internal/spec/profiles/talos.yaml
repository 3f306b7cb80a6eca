version: 1
description: Talos Linux with its default pod network, Flannel VXLAN on 4789
source: https://github.com/siderolabs/talos/blob/392c4798f0bff7cb4518609deae7c90581f013f5/website/content/v1.9/talos-guides/network/ingress-firewall.md
profiles: [talos-base]
rules:
  - {from: all, to: all, ports: [4789/vxlan], purpose: Flannel VXLAN}
