name: probemesh-agent
description: |-
  Node agent of probemesh, which checks a cluster's network paths
  probemesh-agent gossips with the other agents, describes its host, and sends
  probes when probemeshctl or probemesh-server orders them.
contents:
  - {src: "@FOLDER@/root/usr", dst: /usr, type: tree}
  - {dst: /etc/probemesh, type: dir}
  - {src: deploy/systemd/agent.env, dst: /etc/probemesh/agent.env, type: config|noreplace, file_info: {mode: 0644}}
scripts:
  postinstall: "@FOLDER@/postinstall.sh"
  preremove: "@FOLDER@/preremove.sh"
