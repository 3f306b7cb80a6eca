version: 1
description: Consul servers and client agents in one datacenter
source: https://github.com/hashicorp/consul/blob/00c2444cfce645c516074688ecfedf6fa99ab5aa/website/content/docs/install/ports.mdx
roles:
  - {name: server, otherwise: control-plane, required: true}
# The HTTP, gRPC and DNS ports are left out: they may be local only.
rules:
  - {from: all, to: server, ports: [8300], purpose: Consul RPC}
  - {from: all, to: all, ports: [8301, 8301/udp], purpose: Consul LAN gossip}
  - {from: all, to: joined+declared+server, ports: [8300], expect: serving, purpose: Consul RPC}
  - {from: all, to: joined+declared, ports: [8301], expect: serving, purpose: Consul LAN gossip}
