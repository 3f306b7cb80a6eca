name: probemeshctl
description: |-
  Check every network path between a cluster's nodes
  probemeshctl names the cause of each failure: the host, the interface or bond
  slave, the direction, the rule. It comes with the agents that --ssh and --kube
  copy to hosts on which nothing is installed. It is also kubectl probemesh.
contents:
  - {src: "@FOLDER@/root/usr", dst: /usr, type: tree}
overrides:
  deb: {recommends: [openssh-client]}
  rpm: {recommends: [openssh-clients]}
