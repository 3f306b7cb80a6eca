version: 1
waivers:
  - {code: link-loss, reason: old cable, until: May}
