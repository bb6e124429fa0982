# A Spark Connect server with one executor. It uses the service account of spark-pi.yaml.
#
#   kubectl apply -f examples/spark-pi.yaml -f examples/spark-connect.yaml
#   kubectl wait sparkconnect/sql --for=condition=ServerPodReady --timeout=5m
#   kubectl port-forward service/sql-server 15002 &
#   pyspark --remote sc://localhost:15002
apiVersion: sparkoperator.k8s.io/v1alpha1
kind: SparkConnect
metadata:
  name: sql
spec:
  sparkVersion: 4.0.4
  image: docker.io/apache/spark:4.0.4
  sparkConf:
    spark.kubernetes.executor.request.cores: 100m
  server:
    memory: 512m
    template:
      spec:
        serviceAccountName: spark
        containers:
          - name: spark-kubernetes-driver
            resources:
              requests: {cpu: 100m, memory: 1Gi}
  executor:
    instances: 1
    memory: 512m
