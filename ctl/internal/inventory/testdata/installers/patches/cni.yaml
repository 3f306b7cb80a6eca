cluster:
  network:
    cni:
      name: none
