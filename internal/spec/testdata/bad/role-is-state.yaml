version: 1
nodes:
  - {name: a, roles: [candidate]}
