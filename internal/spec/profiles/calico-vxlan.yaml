version: 1
description: Calico with VXLAN and no BGP
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
rules:
  - {from: all, to: all, ports: [4789/vxlan], purpose: Calico VXLAN}
