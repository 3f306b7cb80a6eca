apiVersion: v1
baseDomain: example.com
metadata: {name: demo}
controlPlane: {replicas: 3}
platform:
  none: {}
proxy: {httpProxy: "http://user:PLANTED@proxy.example.com"}
