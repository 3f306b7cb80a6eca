version: 1
nodes:
  - {name: a, mac: 00:00:5e}
