version: 1
description: k0s with its default pod network, kube-router
source: https://github.com/k0sproject/k0s/blob/06cd50668cdc8825337c41a999ddacc74bccaf62/docs/networking.md
profiles: [k0s-base, kube-router]
