version: 1
rules:
  - {from: mon osd, to: all, ports: [80]}
