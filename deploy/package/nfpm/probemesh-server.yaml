name: probemesh-server
description: |-
  Server of probemesh, which checks a cluster's network paths
  probemesh-server carries out checks on request and on a schedule, keeps their
  history, and serves a web page and Prometheus metrics.
contents:
  - {src: "@FOLDER@/root/usr", dst: /usr, type: tree}
  - {dst: /etc/probemesh, type: dir}
  - {src: deploy/systemd/server.env, dst: /etc/probemesh/server.env, type: config|noreplace, file_info: {mode: 0644}}
scripts:
  postinstall: "@FOLDER@/postinstall.sh"
  preremove: "@FOLDER@/preremove.sh"
