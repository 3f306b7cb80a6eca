version: 1
endpoints:
  - registry.example:5000
