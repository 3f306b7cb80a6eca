version: 1
endpoints:
  - tcp://registry.example
