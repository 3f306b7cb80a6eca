version: 1
rules:
  - {from: all, to: all, prots: [80]}
