apiVersion: v1
kind: Node
metadata: {name: busy}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  usage: {cpu: 3600m, memory: 2Gi}
---
apiVersion: v1
kind: Node
metadata: {name: calm}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  usage: {cpu: 400m, memory: 2Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: idle
  annotations: {example.com/teams: "research,vision"}
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110}
  usage: {cpu: 0, memory: 0}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - {name: app, image: "nginx:1.27", resources: {requests: {cpu: 500m, memory: 256Mi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  annotations: {example.com/team: vision}
spec:
  containers:
    - {name: app, image: "python:3.13", resources: {requests: {cpu: 500m, memory: 256Mi}}}
