---
k3s_cluster:
  vars:
    ansible_user: debian
    token: hunter2
    api_endpoint: "{{ groups['server'][0] }}"
    cluster_cidr: 10.42.0.0/16,fd00:42::/56
  children:
    server:
      hosts:
        vm1: &forwarded
          ansible_host: 127.0.0.1
          ansible_port: 2201
        vm2:
          <<: *forwarded
          ansible_port: 2202
    agent:
      vars:
        ansible_user: agent
        ansible_group_priority: 5
      hosts:
        192.0.2.[11:12]:
    zone_a:
      vars:
        ansible_user: zone
      hosts:
        192.0.2.11:
        vm1:
lb:
  hosts:
    proxy:
