version: 1
description: K3s with its default pod network, Flannel VXLAN
source: https://github.com/k3s-io/docs/blob/005d295410cd2ed4539880c00e0cd3fa62f1b64d/docs/installation/requirements.md
profiles: [k3s-base, flannel]
