# The node that joins during `asched demo`.
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {topology.kubernetes.io/zone: east}}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {capacity: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
