# Four unequal nodes in two zones. The GPU host is kept for pods that tolerate its taint.
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  labels: {topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: "2", memory: 4Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-1
  labels: {topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: "8", memory: 32Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-2
  labels: {topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: "4", memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {topology.kubernetes.io/zone: west}
spec:
  taints:
    - {key: nvidia.com/gpu, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "2"}
