version: 1
description: Docker Swarm with encrypted overlay networks
source: https://github.com/docker/docs/blob/09fae09f373f25b41392130d38f2882cbf114ca7/content/manuals/engine/swarm/swarm-tutorial/_index.md
profiles: [swarm]
rules:
  - {from: all, to: all, ports: [esp], purpose: Swarm overlay encryption}
