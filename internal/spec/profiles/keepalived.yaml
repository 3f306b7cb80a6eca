version: 1
description: keepalived with unicast peers
source: https://github.com/acassen/keepalived/blob/540d043b5a4d760b919094dcb047700501a621fb/doc/man/man5/keepalived.conf.5.in
roles:
  - {name: keepalived, otherwise: [control-plane, all]}
rules:
  - {from: keepalived, to: keepalived, ports: [vrrp], purpose: VRRP advertisements}
