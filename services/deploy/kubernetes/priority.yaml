# The highest priority that a cluster's users can define, so that no workload preempts asched's own pods.
# The bridge knows this name, and chooses no victim that has it.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: asched-system
value: 1000000000
# They go first in the queue, but installing or upgrading asched deletes nobody's pods.
preemptionPolicy: Never
description: For the pods of asched itself.
