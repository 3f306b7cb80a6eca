version: 1
endpoints:
  - tls://registry.example:5000/v2
