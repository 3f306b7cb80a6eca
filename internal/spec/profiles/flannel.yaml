version: 1
description: Flannel with its default backend, VXLAN
source: https://github.com/flannel-io/flannel/blob/cdf760595c23292fd03ff4daf03638ac1ceef417/Documentation/backends.md
rules:
  - {from: all, to: all, ports: [8472/vxlan], purpose: Flannel VXLAN}
