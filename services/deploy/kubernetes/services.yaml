# every-service.yaml adds the image, the probes and the rest. More workers share the work; other replicas stand by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-intake
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: intake}
  template:
    metadata:
      labels: {app.kubernetes.io/component: intake}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: asched
          args: [run, intake]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-nodes
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: nodes}
  template:
    metadata:
      labels: {app.kubernetes.io/component: nodes}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: asched
          args: [run, nodes]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-queue
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: queue}
  template:
    metadata:
      labels: {app.kubernetes.io/component: queue}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: asched
          args: [run, queue]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: asched
          args: [run, worker]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-binder
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: binder}
  template:
    metadata:
      labels: {app.kubernetes.io/component: binder}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: asched
          args: [run, binder]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asched-bridge
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: bridge}
  template:
    metadata:
      labels: {app.kubernetes.io/component: bridge}
    spec:
      serviceAccountName: asched-bridge
      containers:
        - name: asched
          args: [run, bridge, --scheduler-name=asched]
