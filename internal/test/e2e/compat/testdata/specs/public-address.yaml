version: 1
nodes:
  - {name: cp1, address: 192.0.2.1, publicAddress: 203.0.113.1}
