version: 1
description: Calico's default, BGP; its IP-in-IP packets are not probed
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
profiles: [calico-bgp]
