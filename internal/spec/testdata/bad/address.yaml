version: 1
nodes:
  - {name: a, address: 192.0.2.256}
