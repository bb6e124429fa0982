# Spark names its beans <namespace>.<application>.<"driver" or an executor's id>.<source>.<metric>.
# The first rule that matches wins. The names that come out are those that dashboards for Kubeflow's operator use.
lowercaseOutputName: true
attrNameSnakeCase: true
rules:
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.(BlockManager|DAGScheduler|jvm|LiveListenerBus)\.(\S+)><>Value'
    name: spark_driver_$3_$4
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.(CodeGenerator|DAGScheduler|HiveExternalCatalog|LiveListenerBus)\.(.+)><>Count'
    name: spark_driver_$3_$4_count
    type: COUNTER
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.\S+\.StreamingMetrics\.streaming\.(\S+)><>Value'
    name: spark_streaming_driver_$3
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.spark\.streaming\.(\S+)\.(.+)><>Value'
    name: spark_structured_streaming_driver_$4
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2, query_name: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.([^.]+)\.executor\.(\S+)><>Value'
    name: spark_executor_$4
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.([^.]+)\.executor\.(.+)><>Count'
    name: spark_executor_$4_count
    type: COUNTER
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.(\d+)\.(jvm|NettyBlockTransfer)\.(.+)><>Value'
    name: spark_executor_$4_$5
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.(\d+)\.(CodeGenerator|HiveExternalCatalog)\.(.+)><>Count'
    name: spark_executor_$4_$5_count
    type: COUNTER
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
