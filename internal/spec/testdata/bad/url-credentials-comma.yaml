version: 1
endpoints:
  - https://admin:hunter2,x@registry.example
