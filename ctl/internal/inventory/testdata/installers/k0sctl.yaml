apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
spec:
  hosts:
    - role: controller
      hostname: c1
      privateAddress: 192.0.2.1
      ssh: {address: 203.0.113.1, keyPath: ~/.ssh/cluster}
    - role: controller
      installFlags: [--enable-worker, --kubelet-extra-args="--node-ip=192.0.2.2"]
      ssh:
        address: c2.example.com
        user: core
        port: 2222
        bastion: {address: 203.0.113.9}
    - role: worker
      environment: {TOKEN: hunter2}
      openSSH: {address: 192.0.2.3}
    - role: worker
      winRM: {address: 192.0.2.4, password: hunter2}
    - role: worker
      reset: true
      ssh: {address: 192.0.2.5}
  k0s:
    config:
      spec:
        api: {port: 7443, k0sApiPort: 9444}
        network:
          provider: calico
          podCIDR: 10.9.0.0/16
          calico: {vxlanPort: 4790, wireguard: true}
