# Usher reads Kueue's configuration file.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
admissionFairSharing:
  # Past usage counts half as much after this long. It is short so that the effect shows while you
  # watch; a real cluster would use days.
  usageHalfLifeTime: 3m
  usageSamplingInterval: 5s
