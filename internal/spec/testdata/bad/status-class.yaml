version: 1
endpoints:
  - {url: "https://api.example/readyz", status: 2xx}
