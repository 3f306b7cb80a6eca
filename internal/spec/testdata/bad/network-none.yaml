version: 1
rules:
  - {from: all, to: all, ports: [80], network: public}
