profiles: [kubeadm]
