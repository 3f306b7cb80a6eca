apiVersion: v1
kind: ServiceAccount
metadata:
  name: probemesh-agent
automountServiceAccountToken: false
---
# Its address leads an agent to some other, on the nodes' own network. That takes the proxy for
# Services, and neither cluster DNS nor the pod network.
apiVersion: v1
kind: Service
metadata:
  name: probemesh-seeds
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: probemesh-agent
  ports:
    - {name: gossip, port: 9046}
---
# Its name leads to every agent, for --mesh in other pods, and for agents where no proxy runs.
apiVersion: v1
kind: Service
metadata:
  name: probemesh-agents
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A node that is not ready is the one to look at.
  selector:
    app.kubernetes.io/name: probemesh-agent
  ports:
    - {name: control, port: 9047}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: probemesh-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: probemesh-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: probemesh-agent
    spec:
      serviceAccountName: probemesh-agent
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet # for --join alone: checks go by --host-etc
      enableServiceLinks: true # for the address of probemesh-seeds
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: probemesh
          command: [probemesh-agent]
          args:
            - --token-file=/etc/probemesh/agent.token
            - --join=$(PROBEMESH_SEEDS_SERVICE_HOST),probemesh-agents
            - --name=$(NODE_NAME)
            - --advertise=$(NODE_IP)
            - --state=joined
            - --host-etc=/host/etc
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: gossip-tcp, containerPort: 9046, protocol: TCP}
            - {name: gossip-udp, containerPort: 9046, protocol: UDP}
            - {name: control, containerPort: 9047, protocol: TCP}
          # gRPC health takes the operator's key, which a kubelet lacks.
          readinessProbe:
            tcpSocket: {port: control}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi} # A limit on the processor would show as latency.
          securityContext:
            # Kubernetes sets no ambient capabilities, so any other user would lose these at exec.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [NET_RAW, NET_ADMIN, BPF, PERFMON] # It gives PERFMON up before it listens.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: token, mountPath: /etc/probemesh, readOnly: true}
            - {name: hosts, mountPath: /host/etc/hosts, readOnly: true}
            - {name: resolv, mountPath: /host/etc/resolv.conf, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: probemesh-agent-token, defaultMode: 0400}
        # Single files, since user 0 could read the node's keys in the whole of /etc.
        - name: hosts
          hostPath: {path: /etc/hosts, type: File}
        - name: resolv
          hostPath: {path: /etc/resolv.conf, type: File}
