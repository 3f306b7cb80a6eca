apiVersion: v1
kind: Service
metadata:
  name: probemesh-server
  namespace: probemesh
spec:
  ports:
    - {name: https, port: 9049}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: probemesh-server
  namespace: probemesh
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            - {name: PROBEMESH_HTTP_LISTEN, value: ":9049"}
            - {name: PROBEMESH_HTTP_CERT_FILE, value: /etc/probemesh/https/tls.crt}
            - {name: PROBEMESH_HTTP_KEY_FILE, value: /etc/probemesh/https/tls.key}
            - {name: PROBEMESH_HTTP_PASSWORD_FILE, value: /etc/probemesh/https/password}
          ports:
            - {name: https, containerPort: 9049}
          readinessProbe:
            tcpSocket: null
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
          # Copying the runs out of a large damaged history takes longer than the liveness probe waits.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          volumeMounts:
            - {name: https, mountPath: /etc/probemesh/https, readOnly: true}
      volumes:
        - name: https
          secret: {secretName: probemesh-https, defaultMode: 0440}
