apiVersion: v1
kind: ServiceAccount
metadata:
  name: probemesh-server
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: probemesh-server
spec:
  selector:
    app.kubernetes.io/name: probemesh-server
  ports:
    - {name: grpc, port: 9048}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: probemesh-server
spec:
  replicas: 1
  strategy:
    type: Recreate # One process holds the history's lock.
  selector:
    matchLabels:
      app.kubernetes.io/name: probemesh-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: probemesh-server
    spec:
      serviceAccountName: probemesh-server
      # It must see the nodes when the pod network or cluster DNS is what has failed.
      hostNetwork: true
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
      enableServiceLinks: false # Their variables would begin with PROBEMESH_, as flags do.
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: probemesh
          command: [probemesh-server]
          args:
            - --spec=/etc/probemesh/spec/probemesh.yaml
            - --reload-on-change
          # As variables, these also serve `kubectl exec ... -- probemeshctl` and `probemesh-server password`.
          env:
            - {name: PROBEMESH_TOKEN_FILE, value: /etc/probemesh/token/operator.token}
            - name: PROBEMESH_MESH # the agent on its own node
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            - {name: PROBEMESH_DATA_DIR, value: /var/lib/probemesh}
          ports:
            - {name: grpc, containerPort: 9048}
          # HTTP is on the node's loopback. The https component opens it.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            capabilities:
              drop: [ALL]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: token, mountPath: /etc/probemesh/token, readOnly: true}
            - {name: spec, mountPath: /etc/probemesh/spec, readOnly: true}
            - {name: history, mountPath: /var/lib/probemesh}
      volumes:
        - name: token
          secret: {secretName: probemesh-operator-token, defaultMode: 0440}
        - name: spec
          configMap: {name: probemesh-spec}
        # A claim would keep the pod pending where there is no default StorageClass, or where a broken
        # network cuts off the storage. The volume component makes it one.
        - name: history
          emptyDir: {}
