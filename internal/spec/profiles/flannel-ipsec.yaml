version: 1
description: Flannel with the IPsec backend
source: https://github.com/flannel-io/flannel/blob/cdf760595c23292fd03ff4daf03638ac1ceef417/Documentation/backends.md
rules:
  - {from: all, to: all, ports: [esp, 500/udp, 4500/udp], purpose: Flannel IPsec}
