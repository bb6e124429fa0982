# Each entry is an application's name, and then:
#   spec, labels    changes to a Scala application that runs the class Pi from local:///pi.jar in the image `spark`
#   conf            the same as --conf flags, where K. stands for spark.kubernetes.
#   flags           the end of spark-submit's command line, if it is not that class and jar
#   without         usual --conf flags that do not apply
plain:
  spec: {}

python:
  spec: {type: Python, mainClass: null, mainApplicationFile: "local:///app/pi.py", arguments: ["10"], pythonVersion: "3"}
  conf: [K.pyspark.pythonVersion=3]
  flags: ["local:///app/pi.py", "10"]

python-programs:
  spec:
    type: Python
    mainClass: null
    mainApplicationFile: local:///app/pi.py
    deps: {pyFiles: ["local:///app/a.py", "local:///app/b.zip"]}
    sparkConf: {spark.pyspark.python: /venv/python, spark.executor.pyspark.memory: 100m}
    driver: {memory: 3g}
  conf: [spark.pyspark.python=/venv/python, spark.executor.pyspark.memory=100m, spark.driver.memory=3g]
  flags: [--py-files, "local:///app/a.py,local:///app/b.zip", "local:///app/pi.py"]

r:
  spec: {type: R, mainClass: null, mainApplicationFile: "local:///app/pi.R", sparkConf: {spark.driver.minMemoryOverhead: 500m}}
  conf: [spark.driver.minMemoryOverhead=500m]
  flags: ["local:///app/pi.R"]

java-on-the-class-path:
  spec: {type: Java, mainClass: org.example.Main, mainApplicationFile: spark-internal}
  flags: [--class, org.example.Main, spark-internal]

dependencies:
  spec:
    sparkConf: {spark.jars: "local:///lost.jar"}
    deps:
      jars: ["local:///a.jar", "local:///b.jar"]
      files: ["local:///data.txt"]
      archives: ["local:///env.tar.gz#env"]
      repositories: ["https://maven.example.com/releases"]
      excludePackages: ["org.example:old"]
  conf: ["spark.jars=local:///lost.jar"]
  flags: [--jars, "local:///a.jar,local:///b.jar", --files, "local:///data.txt", --archives, "local:///env.tar.gz#env",
    --repositories, "https://maven.example.com/releases", --exclude-packages, "org.example:old", --class, Pi, "local:///pi.jar"]

awkward-text:
  spec:
    arguments: ["a b", "", "\"q\" 'r'", "$(HOME) $$ `id`", "one\ntwo", "é 🚣", --conf, spark.master=local]
    sparkConf:
      spark.a: "x=y:z #1 !2 \\3"
      spark.b: "one\nspark.master=local\n\tthree"
      spark.c: ""
      spark.d: " é 🚣 "
      "spark.key with:signs": "1"
      not.spark: dropped
  conf: ["spark.a=x=y:z #1 !2 \\3", "spark.b=one\nspark.master=local\n\tthree", spark.c=, "spark.d= é 🚣 ",
    "spark.key with:signs=1", not.spark=dropped]
  flags: [--class, Pi, "local:///pi.jar", "a b", "", "\"q\" 'r'", "$(HOME) $$ `id`", "one\ntwo", "é 🚣", --conf, spark.master=local]

cores-and-memory:
  spec:
    driver: {cores: 3, coreRequest: 1500m, coreLimit: "4", memory: 5000m, javaOptions: -Da=1 -XX:+UseG1GC}
    executor: {instances: 7, cores: 2, coreRequest: "0.5", coreLimit: 2500m, memory: 6G, memoryOverhead: 1g, javaOptions: -Db=2}
  conf: [spark.driver.cores=3, K.driver.request.cores=1500m, K.driver.limit.cores=4, spark.driver.memory=5000m,
    spark.driver.extraJavaOptions=-Da=1 -XX:+UseG1GC, spark.executor.instances=7, spark.executor.cores=2,
    K.executor.request.cores=0.5, K.executor.limit.cores=2500m, spark.executor.memory=6G, spark.executor.memoryOverhead=1g,
    spark.executor.extraJavaOptions=-Db=2]

overhead-given:
  spec: {memoryOverheadFactor: "0.9", driver: {memory: 2097153k, memoryOverhead: "100"}}
  conf: [K.memoryOverheadFactor=0.9, spark.driver.memory=2097153k, spark.driver.memoryOverhead=100]

overhead-by-factor:
  spec: {memoryOverheadFactor: "0.35", driver: {memory: 7001m}}
  conf: [K.memoryOverheadFactor=0.35, spark.driver.memory=7001m]

overhead-by-the-drivers-factor:
  spec: {memoryOverheadFactor: "0.3", sparkConf: {spark.driver.memoryOverheadFactor: "0.25", spark.driver.memory: 4g}}
  conf: [K.memoryOverheadFactor=0.3, spark.driver.memoryOverheadFactor=0.25, spark.driver.memory=4g]

images:
  spec:
    imagePullPolicy: Always
    imagePullSecrets: [one, two]
    driver: {image: "example.com/driver:1", serviceAccount: drivers}
    executor: {image: "example.com/executor:1", serviceAccount: executors, deleteOnTermination: false}
  conf: [K.container.image.pullPolicy=Always, "K.container.image.pullSecrets=one,two",
    "K.driver.container.image=example.com/driver:1", "K.executor.container.image=example.com/executor:1",
    K.authenticate.driver.serviceAccountName=drivers, K.authenticate.executor.serviceAccountName=executors,
    K.executor.deleteOnTermination=false]

metadata:
  labels: {team: data, tier: any, kueue.x-k8s.io/queue-name: q}
  spec:
    driver:
      labels: {tier: driver, run: "{{APP_ID}}"}
      annotations: {example.com/log: "logs/{{APP_ID}}/{{EXECUTOR_ID}}", empty: ""}
      serviceLabels: {mesh: "off"}
      serviceAnnotations: {example.com/note: "a: b"}
    executor: {labels: {spot: "true"}, annotations: {a: b}}
  conf: [K.driver.label.team=data, K.driver.label.tier=driver, "K.driver.label.run={{APP_ID}}",
    "K.driver.annotation.example.com/log=logs/{{APP_ID}}/{{EXECUTOR_ID}}", K.driver.annotation.empty=,
    K.driver.service.label.mesh=off, "K.driver.service.annotation.example.com/note=a: b", K.executor.label.team=data,
    K.executor.label.tier=any, K.executor.label.spot=true, K.executor.annotation.a=b]

env-and-secrets:
  spec:
    driver:
      envVars: {A: "1", B: two words}
      envSecretKeyRefs: {TOKEN: {name: api, key: token}}
      secrets:
        - {name: gcp, path: /mnt/gcp/, secretType: GCPServiceAccount}
        - {name: plain, path: /mnt/plain, secretType: Generic}
    executor:
      envVars: {C: "3"}
      secrets: [{name: hdfs, path: /mnt/hdfs, secretType: HadoopDelegationToken}]
  conf: [K.driverEnv.A=1, K.driverEnv.B=two words, "K.driver.secretKeyRef.TOKEN=api:token", K.driver.secrets.gcp=/mnt/gcp/,
    K.driverEnv.GOOGLE_APPLICATION_CREDENTIALS=/mnt/gcp/key.json, K.driver.secrets.plain=/mnt/plain, spark.executorEnv.C=3,
    K.executor.secrets.hdfs=/mnt/hdfs, spark.executorEnv.HADOOP_TOKEN_FILE_LOCATION=/mnt/hdfs/hadoop.token]

placement:
  spec:
    nodeSelector: {pool: batch, zone: a}
    sparkConf:
      spark.kubernetes.driver.node.selector.pool: steady
      spark.kubernetes.scheduler.name: shared
      spark.kubernetes.driver.scheduler.name: own
      spark.driver.resource.gpu.amount: "2"
      spark.driver.resource.gpu.vendor: example.com
  conf: [K.node.selector.pool=batch, K.node.selector.zone=a, K.driver.node.selector.pool=steady, K.scheduler.name=shared,
    K.driver.scheduler.name=own, spark.driver.resource.gpu.amount=2, spark.driver.resource.gpu.vendor=example.com]

ports:
  spec:
    sparkConf:
      spark.driver.port: "7000"
      spark.driver.blockManager.port: "7001"
      spark.ui.port: "8080"
      spark.kubernetes.driver.service.ipFamilyPolicy: PreferDualStack
      spark.kubernetes.driver.service.ipFamilies: IPv6,IPv4
    driver: {podName: own-name, kubernetesMaster: "https://api.example.com"}
  conf: [spark.driver.port=7000, spark.driver.blockManager.port=7001, spark.ui.port=8080,
    K.driver.service.ipFamilyPolicy=PreferDualStack, "K.driver.service.ipFamilies=IPv6,IPv4", K.driver.pod.name=own-name,
    "K.driver.master=https://api.example.com"]

shared-block-manager-port:
  spec: {sparkConf: {spark.blockManager.port: "9000", spark.ui.enabled: "false"}}
  conf: [spark.blockManager.port=9000, spark.ui.enabled=false]

volumes-in-conf:
  spec:
    sparkConf:
      spark.kubernetes.driver.volumes.emptyDir.cache.mount.path: /cache
      spark.kubernetes.driver.volumes.emptyDir.cache.options.medium: Memory
      spark.kubernetes.driver.volumes.emptyDir.cache.options.sizeLimit: 1Gi
      spark.kubernetes.driver.volumes.hostPath.host.mount.path: /host
      spark.kubernetes.driver.volumes.hostPath.host.mount.subPathExpr: $(POD)
      spark.kubernetes.driver.volumes.hostPath.host.options.path: /var/log
      spark.kubernetes.driver.volumes.hostPath.host.options.type: Directory
      spark.kubernetes.driver.volumes.nfs.share.mount.path: /share
      spark.kubernetes.driver.volumes.nfs.share.mount.subPath: mine
      spark.kubernetes.driver.volumes.nfs.share.options.path: /export
      spark.kubernetes.driver.volumes.nfs.share.options.server: nfs.example.com
      spark.kubernetes.driver.volumes.persistentVolumeClaim.data.mount.path: /data
      spark.kubernetes.driver.volumes.persistentVolumeClaim.data.mount.readOnly: "true"
      spark.kubernetes.driver.volumes.persistentVolumeClaim.data.options.claimName: warehouse
  conf: [K.driver.volumes.emptyDir.cache.mount.path=/cache, K.driver.volumes.emptyDir.cache.options.medium=Memory,
    K.driver.volumes.emptyDir.cache.options.sizeLimit=1Gi, K.driver.volumes.hostPath.host.mount.path=/host,
    K.driver.volumes.hostPath.host.mount.subPathExpr=$(POD), K.driver.volumes.hostPath.host.options.path=/var/log,
    K.driver.volumes.hostPath.host.options.type=Directory, K.driver.volumes.nfs.share.mount.path=/share,
    K.driver.volumes.nfs.share.mount.subPath=mine, K.driver.volumes.nfs.share.options.path=/export,
    K.driver.volumes.nfs.share.options.server=nfs.example.com, K.driver.volumes.persistentVolumeClaim.data.mount.path=/data,
    K.driver.volumes.persistentVolumeClaim.data.mount.readOnly=true,
    K.driver.volumes.persistentVolumeClaim.data.options.claimName=warehouse]

claim-on-demand:
  spec:
    volumes: [{name: spark-local-dir-fast, persistentVolumeClaim: {claimName: OnDemand}}]
    sparkConf:
      spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.options.storageClass: ssd
      spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.options.sizeLimit: 50Gi
      spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.label.team: data
      spark.kubernetes.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.annotation.backup: "no"
    driver: {volumeMounts: [{name: spark-local-dir-fast, mountPath: /fast}]}
  conf:
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.mount.path=/fast
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.options.claimName=OnDemand
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.options.storageClass=ssd
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.options.sizeLimit=50Gi
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.label.team=data
    - K.driver.volumes.persistentVolumeClaim.spark-local-dir-fast.annotation.backup=no

scratch-in-memory:
  spec: {sparkConf: {spark.local.dir: "/one,/two", spark.kubernetes.local.dirs.tmpfs: "true"}}
  conf: ["spark.local.dir=/one,/two", K.local.dirs.tmpfs=true]

hadoop-and-tokens:
  spec:
    hadoopConf: {fs.s3a.endpoint: "http://store.example.com:9000"}
    sparkConf:
      spark.kubernetes.hadoop.configMapName: hadoop
      spark.kubernetes.kerberos.krb5.configMapName: krb5
      spark.kubernetes.kerberos.tokenSecret.name: tokens
      spark.kubernetes.kerberos.tokenSecret.itemKey: hdfs
  conf: ["spark.hadoop.fs.s3a.endpoint=http://store.example.com:9000", K.hadoop.configMapName=hadoop,
    K.kerberos.krb5.configMapName=krb5, K.kerberos.tokenSecret.name=tokens, K.kerberos.tokenSecret.itemKey=hdfs]

keytab-in-the-image:
  spec: {sparkConf: {spark.kerberos.keytab: "local:///etc/etl.keytab", spark.kerberos.principal: etl@EXAMPLE.COM}}
  conf: ["spark.kerberos.keytab=local:///etc/etl.keytab", spark.kerberos.principal=etl@EXAMPLE.COM]

proxy-user:
  spec: {proxyUser: alice}
  flags: [--proxy-user, alice, --class, Pi, "local:///pi.jar"]

dynamic:
  spec: {dynamicAllocation: {enabled: true, initialExecutors: 2, minExecutors: 1, maxExecutors: 9, shuffleTrackingTimeout: 60000}}
  without: [spark.executor.instances]
  conf: [spark.dynamicAllocation.enabled=true, spark.dynamicAllocation.initialExecutors=2, spark.dynamicAllocation.minExecutors=1,
    spark.dynamicAllocation.maxExecutors=9, spark.dynamicAllocation.shuffleTracking.enabled=true,
    spark.dynamicAllocation.shuffleTracking.timeout=60000]

template:
  spec:
    driver:
      labels: {both: field}
      template:
        metadata: {labels: {both: template, only: template}, annotations: {only: template}}
        spec:
          restartPolicy: Always
          serviceAccountName: from-template
          nodeSelector: {pool: steady}
          imagePullSecrets: [{name: own}]
          volumes: [{name: spark-local-dir-disk, hostPath: {path: /disk}}]
          initContainers: [{name: fetch, image: busybox}]
          containers:
            - name: spark-kubernetes-driver
              image: overwritten
              command: [/wrapper]
              args: [first]
              env: [{name: SPARK_USER, value: overridden}]
              ports: [{name: own, containerPort: 9999}]
              volumeMounts: [{name: spark-local-dir-disk, mountPath: /disk}]
              resources: {requests: {memory: 9Gi, ephemeral-storage: 1Gi}, limits: {cpu: "2"}}
            - {name: shipper, image: busybox}
  conf: [K.driver.label.both=field]

a--name-of-35-characters-with-a-gap:
  spec: {}

a-name-of-exactly-36-characters-long:
  spec: {}

the-longest-name-that-kubernetes-allows-has-sixty-three-letters:
  spec: {}
