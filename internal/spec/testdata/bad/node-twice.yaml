version: 1
nodes:
  - cp1
  - {name: CP1}
