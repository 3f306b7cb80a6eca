version: 1
networks: [{cidr: 192.0.2.0/24, mtu: jumbo}]
