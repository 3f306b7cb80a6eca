apiVersion: kubeadm.k8s.io/v1beta3
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: "api.example.com:6443", token: PLANTED}
  tlsBootstrapToken: PLANTED
nodeRegistration:
  kubeletExtraArgs: {node-ip: 192.0.2.7}
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: JoinConfiguration
controlPlane:
  certificateKey: PLANTED
  localAPIEndpoint: {advertiseAddress: 0.0.0.0}
nodeRegistration: {name: cp2}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: "localhost:6443"}
