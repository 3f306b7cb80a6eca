version: 1
endpoints:
  - {url: "tls://api.example:6443", status: 200}
