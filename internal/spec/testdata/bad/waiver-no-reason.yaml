version: 1
waivers:
  - {code: firewall-block}
