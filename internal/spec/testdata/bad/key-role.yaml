version: 1
roles:
  - {name: a, else: all}
