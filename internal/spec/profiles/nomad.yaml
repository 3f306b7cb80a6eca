version: 1
description: Nomad servers and clients
source: https://github.com/hashicorp/nomad/blob/0eae603a86279980811b405514d1f04a78338efa/website/content/docs/install/production/requirements.mdx
roles:
  - {name: server, otherwise: control-plane, required: true}
# 4646 and the ports of tasks are left out: who needs them depends on the site.
rules:
  - {from: all, to: server, ports: [4647], purpose: Nomad RPC}
  - {from: server, to: server, ports: [4648, 4648/udp], purpose: Nomad gossip}
  - {from: all, to: joined+declared+server, ports: [4647], expect: serving, purpose: Nomad RPC}
