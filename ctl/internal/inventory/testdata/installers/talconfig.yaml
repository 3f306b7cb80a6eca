clusterName: demo
talosVersion: ${talosVersion}
endpoint: https://192.0.2.100:6443
clusterPodNets: [10.69.0.0/16]
patches:
  - |-
    machine:
      token: hunter2
      network:
        kubespan: {enabled: true}
controlPlane:
  patches: ["@patches/cni.yaml"]
nodes:
  - hostname: cp1
    ipAddress: 192.0.2.1
    controlPlane: true
    networkInterfaces:
      - interface: eth0
        addresses: [192.0.2.1/24]
        vip: {ip: 192.0.2.100}
  - hostname: w1
    ipAddress: 192.0.2.2
    networkInterfaces:
      - {interface: eth0, dhcp: true}
      - {interface: eth1, addresses: [198.51.100.2/24]}
  - hostname: rest
    ignoreHostname: true
    ipAddress: 192.0.2.3, 192.0.2.4
