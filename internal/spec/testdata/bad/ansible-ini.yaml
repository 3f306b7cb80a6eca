[kube_node]
w1 ansible_host=192.0.2.1
