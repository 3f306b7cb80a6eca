version: 1
description: What IPsec adds to Cilium
source: https://github.com/cilium/cilium/blob/00c88111b78be84b2bb583ad20634819e94abd09/Documentation/operations/system_requirements.rst
rules:
  - {from: all, to: all, ports: [esp], purpose: Cilium IPsec}
