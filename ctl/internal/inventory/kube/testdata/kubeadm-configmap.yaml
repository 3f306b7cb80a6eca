apiVersion: v1
kind: ConfigMap
metadata: {name: kubeadm-config, namespace: kube-system}
data:
  ClusterConfiguration: |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    controlPlaneEndpoint: 192.0.2.1:6443
    networking:
      podSubnet: PLANTED
      serviceSubnet: 198.51.100.128/25
