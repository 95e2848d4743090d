version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  ignore: [proto/armada] # its names are Armada's
breaking:
  use: [FILE]
