apiVersion: v2
name: usher
description: Decides which batch jobs on a Kubernetes cluster may start. It speaks Kueue's API.
type: application
# Neither the chart nor the image is published. `make image` tags it latest, and image.tag names any other.
version: 0.0.0
appVersion: latest
# The webhooks' matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
