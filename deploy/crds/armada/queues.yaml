# A number here has no type, because only so can it be written as 1.5, "1.5" or 1500m alike.
# The API server then applies minimum and maximum to numbers, and pattern to strings.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.core.armadaproject.io
spec:
  group: core.armadaproject.io
  scope: Namespaced
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [aq]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Priority Factor, type: string, jsonPath: .spec.priorityFactor}
    - {name: Drift Policy, type: string, jsonPath: .spec.driftPolicy}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        description: Queue is the Armada queue of the same name, which Usher keeps as the spec says.
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            default: {}
            properties:
              priorityFactor:
                description: At least 1, which is the default. A larger one means a smaller share.
                x-kubernetes-preserve-unknown-fields: true
                minimum: 1
                pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,3})?$'
              permissions:
                description: Who may do what. Nobody else has any right on the queue itself.
                type: array
                items:
                  type: object
                  properties:
                    subjects:
                      type: array
                      items:
                        type: object
                        required: [kind, name]
                        properties:
                          kind: {type: string, enum: [User, Group]}
                          name: {type: string, minLength: 1}
                    verbs:
                      type: array
                      items: {type: string, enum: [submit, cancel, preempt, reprioritize, watch]}
              cordoned:
                description: A cordoned queue starts no new jobs. If unset, the cordon is left as it is in Armada.
                type: boolean
              labels:
                description: All of the queue's labels. If unset, they are left as they are in Armada.
                type: object
                additionalProperties: {type: string, minLength: 1}
              resourceLimitsByPriorityClassName:
                description: All of the queue's limits. If unset, they are left as they are in Armada.
                type: object
                additionalProperties:
                  type: object
                  properties:
                    maximumResourceFraction:
                      description: By resource, the part of the whole that the queue may use, from 0 to 1.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        minimum: 0
                        maximum: 1
                        pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([num]|[eE][+-]?[0-9]{1,3})?$'
                    maximumResourceFractionByPool:
                      description: The same, for single pools.
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          maximumResourceFraction:
                            type: object
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                              minimum: 0
                              maximum: 1
                              pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([num]|[eE][+-]?[0-9]{1,3})?$'
              driftPolicy:
                description: What happens when the queue is edited or deleted in Armada.
                type: string
                enum: [Repair, Report]
                default: Repair
              deletionPolicy:
                description: What happens to the queue when this resource is deleted.
                type: string
                enum: [Delete, Orphan]
                default: Delete
              takeOver:
                description: Take over a queue of this name that is already in Armada, unless another cluster manages it.
                type: boolean
              takeOverFrom:
                description: Take the queue over from the cluster with this ID, which is in its label usher.dev/cluster.
                type: string
                maxLength: 128
          status:
            type: object
            properties:
              observedGeneration: {type: integer, format: int64}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer, format: int64}
                    lastTransitionTime: {type: string, format: date-time}
