version: 1
description: Flannel with the IP-in-IP backend
source: https://github.com/flannel-io/flannel/blob/cdf760595c23292fd03ff4daf03638ac1ceef417/Documentation/backends.md
rules:
  - {from: all, to: all, ports: [ipip], network: 0.0.0.0/0, purpose: Flannel IP-in-IP}
