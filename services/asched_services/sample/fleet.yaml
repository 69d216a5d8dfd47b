# What `asched demo` schedules.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: east-1, labels: {topology.kubernetes.io/zone: east}}
    status: {capacity: {cpu: 8, memory: 32Gi}}
  - metadata: {name: east-2, labels: {topology.kubernetes.io/zone: east}}
    status:
      capacity: {cpu: 8, memory: 32Gi}
      images: [{names: [registry.example/search:7], sizeBytes: 2400000000}]
  - metadata: {name: west-1, labels: {topology.kubernetes.io/zone: west}}
    status: {capacity: {cpu: 16, memory: 64Gi}}
  - metadata: {name: west-2, labels: {topology.kubernetes.io/zone: west}}
    status: {capacity: {cpu: 4, memory: 16Gi}}
  - metadata: {name: gpu-1, labels: {topology.kubernetes.io/zone: west}}
    spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: {capacity: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: Pod
metadata:
  name: search
  annotations: {demo.asched.io/why: an image of 2.4 GB that east-2 holds}
spec:
  containers: [{name: main, image: registry.example/search:7, resources: {requests: {cpu: 1, memory: 4Gi}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {demo.asched.io/why: an even spread over zones}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers: [{name: main, image: nginx, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db}
      annotations: {demo.asched.io/why: a zone with no other db}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}
      containers: [{name: main, image: postgres, resources: {requests: {cpu: 2, memory: 8Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-small
  annotations: {demo.asched.io/why: 2 GPUs}
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers: [{name: main, image: registry.example/train:3, resources: {limits: {cpu: 4, nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-large
  annotations: {demo.asched.io/why: 8 GPUs}
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers: [{name: main, image: registry.example/train:3, resources: {limits: {cpu: 4, nvidia.com/gpu: 8}}}]
