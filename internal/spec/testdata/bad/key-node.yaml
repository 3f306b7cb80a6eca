version: 1
nodes:
  - {name: a, role: worker}
