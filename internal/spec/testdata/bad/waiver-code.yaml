version: 1
waivers:
  - {code: firewal-block, reason: planned}
