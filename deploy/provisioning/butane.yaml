# Starts an agent on a Fedora CoreOS candidate at its first boot. Fill in the seeds and the program's address.
# Put agent.token and probemesh-agent.service in a folder, then:
#   butane --strict --files-dir FOLDER butane.yaml > agent.ign
variant: fcos
version: 1.5.0
storage:
  files:
    - path: /usr/local/bin/probemesh-agent
      mode: 0755
      contents:
        source: https://files.example.com/probemesh-agent
    - path: /etc/probemesh/agent.token
      mode: 0600
      contents:
        local: agent.token
    - path: /etc/probemesh/agent.env
      mode: 0644
      contents:
        inline: |
          PROBEMESH_JOIN=cp1.example.com,cp2.example.com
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
            ExecStart=/usr/local/bin/probemesh-agent --token-file ${CREDENTIALS_DIRECTORY}/agent.token
