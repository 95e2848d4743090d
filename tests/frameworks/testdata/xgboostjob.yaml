apiVersion: kubeflow.org/v1
kind: XGBoostJob
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          containers: [{name: xgboost, image: worker, resources: {requests: {cpu: "1"}}}]
    Worker:
      replicas: 3
      template:
        metadata: {labels: {project: apollo}}
        spec:
          nodeSelector: {example.com/disk: ssd}
          tolerations: [{key: own, operator: Exists}]
          containers: [{name: xgboost, image: worker, resources: {requests: {cpu: "1"}}}]
