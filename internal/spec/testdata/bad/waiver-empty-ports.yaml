version: 1
waivers:
  - {code: firewall-block, ports: [], reason: planned}
