# Counts the pods of its namespace that have the label `susql.label/1: training`.
apiVersion: susql.ibm.com/v1
kind: LabelGroup
metadata:
  name: training
spec:
  labels: [training]
