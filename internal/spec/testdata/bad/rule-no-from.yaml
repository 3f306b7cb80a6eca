version: 1
rules:
  - {to: all, ports: [80]}
