version: 1
description: MetalLB in layer 2 mode
source: https://github.com/metallb/metallb/blob/7938d3f89b8bd808dae2e42d97d6ae7e18e9ed54/website/content/_index.md
rules:
  - {from: all, to: all, ports: [7946, 7946/udp], purpose: MetalLB memberlist}
