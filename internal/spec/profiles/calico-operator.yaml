version: 1
description: Calico as its operator's sample resources set it up, with VXLAN, BGP and Typha
source: https://github.com/tigera/docs/blob/3d1babe7b5958f7d376bd2da41a0d2ad3f20a154/calico/_includes/components/ReqsSys.js
# The samples leave BGP on, and a node is not ready until its sessions are up.
profiles: [calico-vxlan, calico-bgp, calico-typha]
