version: 1
description: Docker Swarm
source: https://github.com/docker/docs/blob/09fae09f373f25b41392130d38f2882cbf114ca7/content/manuals/engine/swarm/swarm-tutorial/_index.md
roles:
  - {name: manager, otherwise: control-plane, required: true}
rules:
  - {from: all, to: manager, ports: [2377], purpose: Swarm management}
  - {from: all, to: all, ports: [7946, 7946/udp], purpose: Swarm discovery}
  - {from: all, to: all, ports: [4789/vxlan], purpose: Swarm overlay}
  - {from: all, to: joined+declared+manager, ports: [2377], expect: serving, purpose: Swarm management}
  - {from: all, to: joined+declared, ports: [7946], expect: serving, purpose: Swarm discovery}
