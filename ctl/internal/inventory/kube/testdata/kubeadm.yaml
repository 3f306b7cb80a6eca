apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: 192.0.2.100
networking:
  podSubnet: 198.51.100.0/25,2001:db8:1::/56
  serviceSubnet: 198.51.100.128/25
etcd:
  external:
    endpoints: ["https://etcd:PLANTED@etcd1.example.com:12379/", "https://[2001:db8::e]"]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: PLANTED}]
certificateKey: PLANTED
localAPIEndpoint: {advertiseAddress: 192.0.2.1, bindPort: 8443}
nodeRegistration:
  name: cp1
  kubeletExtraArgs:
  - {name: node-ip, value: "192.0.2.1,2001:db8::1"}
  - {name: other, value: PLANTED}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
