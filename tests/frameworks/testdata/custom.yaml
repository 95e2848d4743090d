apiVersion: example.com/v1
kind: Simulation
# No Go type has the fields named "novel", and a float64 cannot hold the seed.
spec:
  replicas: 2
  seed: 9007199254740993
  template:
    novel: beside the spec
    metadata: {novel: in the metadata}
    spec:
      novel: {in: [the, spec]}
      tolerations: [{key: own, operator: Exists, novel: in a toleration}]
      containers: [{name: main, image: worker, novel: in a container, resources: {requests: {cpu: 1000m}}}]
