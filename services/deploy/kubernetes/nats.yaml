apiVersion: v1
kind: Service
metadata:
  name: asched-nats
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: nats}
  ports:
    - {name: client, port: 4222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: asched-nats
spec:
  serviceName: asched-nats
  selector:
    matchLabels: {app.kubernetes.io/component: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/component: nats}
    spec:
      priorityClassName: asched-system
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [sh, /etc/asched/start-nats.sh]
          args: [--config, /etc/asched/nats.conf]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: TOKEN
              valueFrom:
                secretKeyRef: {name: asched-nats, key: token}
          ports:
            - {name: client, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          # After a failed write, as on a full disk, a stream takes nothing until NATS restarts. Only the whole check tells.
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: configuration, mountPath: /etc/asched, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: asched-nats}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # The streams reserve 4 GiB, and checkpoints come on top. Keep it above max_file_store in nats.conf.
          requests: {storage: 8Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: asched-nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: nats}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: asched}
      ports:
        - port: 4222
