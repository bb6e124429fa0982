# Two teams under one limit. When both are busy, etl gets three quarters. When one is idle, the other gets it all.
#
#   kubectl apply -f examples/queues.yaml
#   kubectl get queues
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: data
spec:
  capability: {cpu: 200, memory: 800Gi}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: etl
spec:
  parent: data
  weight: 3
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  parent: data
  weight: 1
