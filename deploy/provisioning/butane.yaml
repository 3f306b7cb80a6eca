# Starts an agent on a Fedora CoreOS candidate at its first boot. Export SEEDS as some agents' addresses, with commas,
# and AGENT_URL as where you serve probemesh-agent. In a folder that has agent.token and probemesh-agent.service:
#   envsubst < butane.yaml | butane --strict --files-dir . > agent.ign
variant: fcos
version: 1.5.0
storage:
  files:
    - path: /usr/local/bin/probemesh-agent
      mode: 0755
      contents:
        source: ${AGENT_URL}
    - path: /etc/probemesh/agent.token
      mode: 0600
      contents:
        local: agent.token
    - path: /etc/probemesh/agent.env
      mode: 0644
      contents:
        inline: |
          PROBEMESH_JOIN=${SEEDS}
systemd:
  units:
    - name: probemesh-agent.service
      enabled: true
      contents_local: probemesh-agent.service
      dropins:
        # /usr/bin is read-only on this system.
        - name: path.conf
          contents: |
            [Service]
            ExecStart=
            ExecStart=/usr/local/bin/probemesh-agent --token-file /run/probemesh-agent/agent.token
