version: 1
rule:
  - {from: all, to: all, ports: [80]}
