# What the server checks each minute. Add your nodes with their roles, and your platform's profiles.
version: 1
rules:
  - {from: all, to: all, ports: [10250], expect: serving, purpose: kubelet}
