ssh_key_path: ~/.ssh/cluster
nodes:
  - address: 203.0.113.1
    internal_address: 192.0.2.1
    hostname_override: cp1
    port: "22"
    user: rke
    role: [controlplane, etcd]
  - address: 192.0.2.2
    internal_address: ""
    hostname_override: ""
    user: rke
    role: [worker]
    ssh_key: hunter2
bastion_host: {address: "", port: "", user: ""}
private_registries:
  - {url: registry.example.com, password: hunter2}
services:
  kube-api: {service_cluster_ip_range: 10.8.0.0/16, service_node_port_range: 20000-22767}
network:
  plugin: canal
  mtu: 0
  options: {canal_flannel_backend_port: "4789", canal_iface: eth1}
