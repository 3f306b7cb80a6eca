version: 1
description: OpenShift 4 and OKD with OVN-Kubernetes and IPsec
source: https://github.com/openshift/openshift-docs/blob/main/modules/installation-network-user-infra.adoc
profiles: [openshift]
rules:
  - {from: all, to: all, ports: [esp, 500/udp, 4500/udp], purpose: OVN-Kubernetes IPsec}
