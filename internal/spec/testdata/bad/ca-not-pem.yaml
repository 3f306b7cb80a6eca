version: 1
endpoints:
  - {url: "https://api.example", ca: ca-not-pem.yaml}
