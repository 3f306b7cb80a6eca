version: 1
endpoints:
  - {url: "http://api.example", ca: ../ca.pem}
