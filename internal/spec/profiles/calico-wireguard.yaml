version: 1
description: What WireGuard adds to Calico, for IPv4 pods
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
rules:
  - {from: all, to: all, ports: [51820/udp], purpose: Calico WireGuard}
