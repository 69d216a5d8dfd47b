# docs/queues.md says what the fields mean.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.asched.io
spec:
  group: asched.io
  scope: Cluster
  names: {kind: Queue, plural: queues, singular: queue}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Weight, type: number, jsonPath: .spec.weight}
        - {name: Quota, type: string, jsonPath: .spec.quota}
        - {name: Limit, type: string, jsonPath: .spec.limit}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A team's part of the cluster.
          type: object
          x-kubernetes-validations:
            - rule: "!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name"
              message: must be another queue
              fieldPath: .spec.parent
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63} # Pods name it in a label.
            spec:
              type: object
              # Pruning would turn a misspelt limit into no limit. This way the bridge sees it, and closes the queue.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                parent:
                  description: The queue whose share this one has a part of.
                  type: string
                  maxLength: 253
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$'
                weight:
                  description: Its part of what is left beyond the quotas. 1 by default.
                  type: number
                  minimum: 0
                  exclusiveMinimum: true
                  maximum: 1000000
                quota:
                  description: What is guaranteed, by resource. It is lent while idle, and taken back.
                  type: object
                  maxProperties: 256
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,9})?$'
                limit:
                  description: What is never exceeded, by resource.
                  type: object
                  maxProperties: 256
                  additionalProperties: *quantity
                namespaces:
                  description: Their pods go to this queue by default, and no others may.
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
