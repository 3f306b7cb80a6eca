version: 1
balancers: [192.0.2.100]
endpoints:
  - {url: "https://192.0.2.100:6443/readyz", status: [200, 401]}
