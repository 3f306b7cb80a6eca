version: 1
description: OpenShift 4 and OKD with the older OpenShift SDN
source: https://github.com/openshift/openshift-docs/blob/0040049c1f2858c2106b1d1801f308d1cbc5c10e/modules/installation-network-user-infra.adoc
profiles: [openshift-base]
rules:
  - {from: all, to: all, ports: [4789/vxlan], purpose: OpenShift SDN VXLAN}
