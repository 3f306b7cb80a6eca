version: 1
description: A Ceph cluster and its clients
source:
  - https://github.com/ceph/ceph/blob/0113c11e0ae0c7c17f2a848f0f756729a82eccfc/doc/rados/configuration/network-config-ref.rst
  - https://docs.redhat.com/en/documentation/red_hat_ceph_storage/6/html/configuration_guide/config-ceph-firewall-ports_conf
roles:
  - {name: mon, required: true}
  - {name: mgr, otherwise: mon}
  - {name: osd, otherwise: all}
rules:
  - {from: all, to: mon, ports: [3300, 6789], purpose: Ceph monitors}
  # Newer releases may go on to 7568. Daemons take the lowest free ports, and this part is common to all.
  - {from: all, to: [osd, mds, mgr], ports: [6800-7300], purpose: Ceph daemons}
  # A monitor may have 6789 switched off, and the other daemons have no fixed port.
  - {from: all, to: joined+declared+mon, ports: [3300], expect: serving, purpose: Ceph monitors}
