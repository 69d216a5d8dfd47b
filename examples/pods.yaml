# Four replicas, spread evenly over the zones.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: web:1
          resources:
            requests: {cpu: "1", memory: 1Gi}
---
# Only gpu-1 has what it needs.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: train
          image: train:1
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: "1"}
---
# It fits nowhere: gpu-1 has the memory, but it does not tolerate the taint.
apiVersion: v1
kind: Pod
metadata:
  name: analytics
spec:
  containers:
    - name: analytics
      image: analytics:1
      resources:
        requests: {cpu: "2", memory: 40Gi}
