# Estimates Pi every five minutes. It uses the service account of spark-pi.yaml.
#
#   kubectl apply -f examples/spark-pi.yaml -f examples/spark-scheduled.yaml
#   kubectl get scheduledsparkapplication pi -o wide --watch
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata:
  name: pi
spec:
  schedule: "*/5 * * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  successfulRunHistoryLimit: 2
  template:
    type: Scala
    sparkVersion: 4.0.4
    image: docker.io/apache/spark:4.0.4
    mainClass: org.apache.spark.examples.SparkPi
    mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
    driver:
      serviceAccount: spark
      coreRequest: 100m
      memory: 512m
    executor:
      instances: 1
      coreRequest: 100m
      memory: 512m
