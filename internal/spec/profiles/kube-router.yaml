version: 1
description: kube-router with a BGP mesh; between subnets it also needs ipip
source: https://github.com/k0sproject/k0s/blob/06cd50668cdc8825337c41a999ddacc74bccaf62/docs/networking.md
rules:
  - {from: all, to: all, ports: [179], purpose: kube-router BGP}
