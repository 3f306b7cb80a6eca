#cloud-config
# Starts an agent on a candidate node at its first boot. Fill in the token, the seeds and the package's address.
write_files:
  - path: /etc/probemesh/agent.token
    permissions: "0600"
    content: |
      REPLACE-WITH-AGENT-TOKEN
  - path: /etc/systemd/system/probemesh-agent.service.d/mesh.conf
    content: |
      [Service]
      Environment=PROBEMESH_JOIN=cp1.example.com,cp2.example.com
runcmd:
  # For the .rpm, use `rpm -i`. If the image has the package already, keep only the systemctl line.
  - [curl, -fsSL, --retry, "5", -o, /run/probemesh-agent.deb, "https://files.example.com/probemesh-agent.deb"]
  - [dpkg, -i, /run/probemesh-agent.deb]
  - [systemctl, enable, --now, probemesh-agent.service]
