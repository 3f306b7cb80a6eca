kube_apiserver_port: 7443
kube_vip_address: 192.0.2.100
kube_pods_subnet: 10.233.64.0/18
kube_service_addresses: 10.233.0.0/18
kube_pods_subnet_ipv6: fd00:1::/112
