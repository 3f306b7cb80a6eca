#cloud-config
# Starts an agent on a candidate node at its first boot. Export AGENT_TOKEN_BASE64 as `base64 -w0 agent.token`, SEEDS as some
# agents' addresses, with commas, and PACKAGE_URL as where you serve the agent's package. Then:
#   envsubst < cloud-init.yaml > user-data
write_files:
  - path: /etc/probemesh/agent.token
    permissions: "0600"
    encoding: b64 # During a rotation the token has two lines.
    content: ${AGENT_TOKEN_BASE64}
  - path: /etc/systemd/system/probemesh-agent.service.d/mesh.conf
    content: |
      [Service]
      Environment=PROBEMESH_JOIN=${SEEDS}
runcmd:
  # For the .rpm, use `rpm -i`. If the image has the package already, keep only the systemctl line.
  - [curl, -fsSL, --retry, "5", -o, /run/probemesh-agent.deb, "${PACKAGE_URL}"]
  - [dpkg, -i, /run/probemesh-agent.deb]
  - [systemctl, enable, --now, probemesh-agent.service]
