version: 1
description: Flannel with WireGuard, for IPv6 pods
source: https://github.com/flannel-io/flannel/blob/cdf760595c23292fd03ff4daf03638ac1ceef417/Documentation/backends.md
rules:
  - {from: all, to: all, ports: [51821/udp], purpose: Flannel WireGuard for IPv6}
