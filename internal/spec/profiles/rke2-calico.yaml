version: 1
description: RKE2 with Calico, which it sets up with VXLAN and Typha
source: https://github.com/rancher/rke2-docs/blob/9477b7b1df1f0bd431cdabbb39fbdcd21cb82602/docs/install/requirements.md
profiles: [rke2-base, calico-vxlan, calico-typha]
