# A CRD as empty as the one that the armada-operator installs under this name.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.core.armadaproject.io}
spec:
  group: core.armadaproject.io
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {foo: {type: string}}}
          status: {type: object}
