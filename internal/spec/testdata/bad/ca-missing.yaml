version: 1
endpoints:
  - {url: "https://api.example", ca: nowhere.pem}
