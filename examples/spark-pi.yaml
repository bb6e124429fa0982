# Estimates Pi on two executors.
#
#   kubectl apply -f examples/spark-pi.yaml
#   kubectl get sparkapplication spark-pi --watch
#   kubectl logs spark-pi-driver | grep 'Pi is'
apiVersion: v1
kind: ServiceAccount
metadata:
  name: spark
---
# The driver makes and removes its executors itself, along with what they mount.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: spark
rules:
  - apiGroups: [""]
    resources: [pods, configmaps, services, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: spark
subjects:
  - kind: ServiceAccount
    name: spark
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: spark-pi
spec:
  type: Scala
  sparkVersion: 4.0.4
  image: docker.io/apache/spark:4.0.4
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  arguments: ["20"]
  # Small requests let all three pods fit on a laptop.
  driver:
    serviceAccount: spark
    coreRequest: 100m
    memory: 512m
  executor:
    instances: 2
    coreRequest: 100m
    memory: 512m
