version: 1
description: What WireGuard adds to Cilium
source: https://github.com/cilium/cilium/blob/00c88111b78be84b2bb583ad20634819e94abd09/Documentation/operations/system_requirements.rst
rules:
  - {from: all, to: all, ports: [51871/udp], purpose: Cilium WireGuard}
