version: 1
description: An etcd cluster
source: https://github.com/etcd-io/website/tree/824597935df6e95992ef61c07e3222f4f796ca6c/content/en/docs
roles:
  - {name: etcd, otherwise: [control-plane, all]}
rules:
  - {from: [etcd, control-plane, client], to: etcd, ports: [2379], purpose: etcd clients}
  - {from: etcd, to: etcd, ports: [2380], purpose: etcd peers}
  - {from: [etcd, control-plane, client], to: joined+declared+etcd, ports: [2379], expect: serving, purpose: etcd clients}
  - {from: etcd, to: joined+declared+etcd, ports: [2380], expect: serving, purpose: etcd peers}
limits:
  latency: 100ms # The default election timeout, 1 s, must cover ten round trips.
