version: v1alpha1
machine:
  type: controlplane
  token: hunter2
  ca: {crt: hunter2, key: hunter2}
  kubelet:
    nodeIP:
      validSubnets: [192.0.2.0/24]
  network:
    interfaces:
      - interface: eth1
        addresses: [198.51.100.1/24]
cluster:
  secret: hunter2
  controlPlane:
    endpoint: https://api.example.com
    localAPIServerPort: 7443
  network:
    podSubnets: [10.9.0.0/16]
---
apiVersion: v1alpha1
kind: HostnameConfig
hostname: cp1
---
apiVersion: v1alpha1
kind: LinkConfig
name: eth0
addresses:
  - address: 192.0.2.1/24
---
apiVersion: v1alpha1
kind: Layer2VIPConfig
name: 192.0.2.100
link: eth0
---
apiVersion: v1alpha1
kind: WireguardConfig
name: wg0
privateKey: hunter2
