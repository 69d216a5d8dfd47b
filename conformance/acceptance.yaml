# One valid object of each kind, with the fields that asched reads. acceptance.py varies them.
apiVersion: v1
kind: Pod
metadata:
  name: seed
  labels: {app: web, rev: v1}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]
spec:
  schedulerName: other
  nodeName: a
  preemptionPolicy: PreemptLowerPriority
  hostNetwork: true
  nodeSelector: {disk: ssd}
  resources:
    requests: {cpu: "4"}
    limits: {cpu: "8"}
  containers:
    - name: app
      image: app:1
      resources:
        requests: {cpu: "1", example.com/gpu: "1"}
        limits: {memory: 1Gi, example.com/gpu: "1", hugepages-2Mi: 2Mi}
      ports: [{containerPort: 80, hostPort: 80, hostIP: 192.0.2.1, protocol: TCP}]
  initContainers:
    - name: proxy
      image: proxy:1
      restartPolicy: Always
      ports: [{containerPort: 81, hostPort: 81}]
  tolerations:
    - {key: k, operator: Equal, value: v, effect: NoExecute, tolerationSeconds: 5}
    - {key: k, operator: Exists}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: k, operator: Gt, values: ["1"]}]
            matchFields: [{key: metadata.name, operator: In, values: [a]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          preference:
            matchExpressions: [{key: k, operator: In, values: [v]}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: zone
          labelSelector:
            matchExpressions: [{key: k, operator: In, values: [v]}]
          namespaces: [team]
          namespaceSelector: {matchLabels: {env: prod}}
          matchLabelKeys: [app]
          mismatchLabelKeys: [rev]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, podAffinityTerm: {topologyKey: zone}}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      minDomains: 2
      nodeAffinityPolicy: Honor
      labelSelector:
        matchExpressions: [{key: k, operator: In, values: [v]}]
      matchLabelKeys: [rev]
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: disk, rbd: {monitors: [m], image: i, pool: p, readOnly: true}}
status:
  phase: Running
  startTime: "2025-01-01T00:00:00Z"
  conditions: [{type: PodResizePending, status: "True", reason: Deferred}]
  containerStatuses:
    - {name: app, allocatedResources: {cpu: "2"}, resources: {requests: {cpu: "2"}}}
---
apiVersion: v1
kind: Node
metadata: {name: seed, labels: {zone: east}}
spec:
  unschedulable: true
  taints: [{key: k, value: v, effect: NoSchedule}]
status:
  capacity: {cpu: "4"}
  allocatable: {cpu: "4", pods: "110"}
  conditions: [{type: Ready, status: "True", reason: KubeletReady}]
  images: [{names: ["app:1"], sizeBytes: 1}]
---
apiVersion: v1
kind: Namespace
metadata: {name: seed, labels: {env: prod}}
---
apiVersion: v1
kind: Service
metadata: {name: seed}
spec: {clusterIP: None, selector: {app: web}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: seed}
spec:
  selector:
    matchLabels: {app: web}
    matchExpressions: [{key: k, operator: NotIn, values: [v]}]
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "app:1"}]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: seed}
value: 1
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: seed}
handler: runsc
overhead: {podFixed: {cpu: "1"}}
scheduling:
  nodeSelector: {sandbox: "yes"}
  tolerations: [{key: k, value: v}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: seed}
spec:
  minAvailable: 50%
  selector:
    matchExpressions: [{key: k, operator: In, values: [v]}]
status: {disruptionsAllowed: 1}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: seed, labels: {speed: fast}}
spec:
  storageClassName: local
  volumeAttributesClassName: gold
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  volumeMode: Block
  csi: {driver: csi.example.com, volumeHandle: h}
  claimRef: {namespace: default, name: data, uid: u}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: k, operator: In, values: [v]}]
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: seed}
spec:
  storageClassName: local
  volumeName: v
  accessModes: [ReadWriteOnce]
  volumeMode: Block
  resources: {requests: {storage: 1Gi}}
  selector:
    matchExpressions: [{key: k, operator: In, values: [v]}]
status: {phase: Bound}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: seed}
provisioner: csi.example.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies:
  - matchLabelExpressions: [{key: zone, values: [east]}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: seed}
spec:
  drivers: [{name: csi.example.com, nodeID: a, allocatable: {count: 1}}]
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: seed}
spec: {storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: seed}
storageClassName: lvm
capacity: 1Gi
maximumVolumeSize: 1Gi
nodeTopology:
  matchExpressions: [{key: k, operator: In, values: [v]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: seed}
spec: {attacher: csi.example.com, nodeName: a, source: {persistentVolumeName: v}}
