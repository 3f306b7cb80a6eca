version: 1
waivers:
  - {code: network-block, node: w1, peer: [cp1, etcd], expires: 2027-05-31, reason: the ACL is on order}
  - {code: firewall-block, peer: W2, expires: "2027/6/1", reason: closed by design}
