version: 1
endpoints:
  - tcp://2001:db8::1:5000
