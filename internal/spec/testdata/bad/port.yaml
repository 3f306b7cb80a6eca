version: 1
rules:
  - {from: all, to: all, ports: [65536]}
