version: 1
description: What Typha adds to Calico
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
roles:
  - {name: typha, otherwise: all} # It may be scheduled anywhere.
rules:
  - {from: all, to: typha, ports: [5473], purpose: Calico Typha}
