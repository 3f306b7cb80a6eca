version: 1
profiles: [kubadm]
