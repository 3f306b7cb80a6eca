version: 1
description: Consul with WAN gossip between its servers
source: https://github.com/hashicorp/consul/blob/00c2444cfce645c516074688ecfedf6fa99ab5aa/website/content/docs/install/ports.mdx
profiles: [consul]
rules:
  - {from: server, to: server, ports: [8302, 8302/udp], purpose: Consul WAN gossip}
