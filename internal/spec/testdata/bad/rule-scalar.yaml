version: 1
rules: [6443]
