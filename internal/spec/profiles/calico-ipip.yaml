version: 1
description: Calico with BGP and IP-in-IP
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
profiles: [calico-bgp]
rules:
  # Calico has no IP-in-IP for IPv6.
  - {from: all, to: all, ports: [ipip], network: 0.0.0.0/0, purpose: Calico IP-in-IP}
