version: 1
endpoints:
  - {url: "https://api.example", insecure: true}
