# What the Deployments of services.yaml share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      priorityClassName: asched-system
      # Kubernetes would set ASCHED_… variables for Services named asched-…, and those are read as options.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: asched
          image: asched
          env:
            - {name: ASCHED_NATS, value: "nats://asched-nats:4222"}
            - name: ASCHED_TOKEN
              valueFrom:
                secretKeyRef: {name: asched-nats, key: token}
            - {name: ASCHED_CONFIG, value: /etc/asched/configuration.yaml}
          ports:
            - {name: metrics, containerPort: 9100}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/asched, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: asched-configuration}
