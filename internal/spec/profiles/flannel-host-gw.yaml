version: 1
description: Flannel with the host-gw backend, which needs the nodes on one segment
source: https://github.com/flannel-io/flannel/blob/cdf760595c23292fd03ff4daf03638ac1ceef417/Documentation/backends.md
rules:
  # It has no port of its own.
  - {from: all, to: all, ports: [icmp], purpose: Flannel host-gw}
