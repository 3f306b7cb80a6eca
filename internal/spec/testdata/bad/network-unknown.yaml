version: 1
networks: [{name: storage, cidr: 192.0.2.0/24}]
rules:
  - {from: all, to: all, ports: [80], network: stroage}
