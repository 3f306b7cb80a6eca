apiVersion: apps/v1
kind: Deployment
metadata:
  name: probemesh-server
  namespace: probemesh
spec:
  template:
    spec:
      volumes:
        - name: history
          emptyDir: null
          persistentVolumeClaim: {claimName: probemesh-history}
