apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: probemesh-history
  namespace: probemesh
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi # the default --keep-size, with room to copy a damaged file
