//! The fallback to the real spark-submit.

use oarlock_spark::submit;

use crate::built::{Case, SUBMISSION_ID, check};

#[test]
fn only_what_needs_a_jvm_gets_a_launcher() {
    let cases = [
        ("{}", false),
        ("{sparkConf: {spark.kubernetes.driver.pod.featureSteps: a.Step}}", true),
        ("{sparkConf: {spark.kubernetes.driver.pod.featureSteps: ''}}", false),
        ("{sparkConf: {spark.kubernetes.executor.pod.featureSteps: a.Step}}", false),
        ("{mode: client, sparkConf: {spark.kubernetes.driver.pod.featureSteps: a.Step}}", false),
        ("{sparkConf: {spark.kerberos.keytab: /k}}", true),
        ("{sparkConf: {spark.kerberos.keytab: 'local:///k'}}", false),
        ("{sparkConf: {spark.kerberos.renewal.credentials: ccache}}", true),
        ("{sparkConf: {spark.kubernetes.file.upload.path: 's3a://b'}}", false),
        ("{sparkConf: {spark.kubernetes.file.upload.path: 's3a://b'}, deps: {files: ['file:///a']}}", true),
        ("{sparkConf: {spark.kubernetes.file.upload.path: 's3a://b'}, mainApplicationFile: /a.jar}", true),
    ];
    for (spec, expected) in cases {
        let case = Case::new(spec);
        let name = case.with(|app, _, settings| submit::launcher_pod_name(app, SUBMISSION_ID, settings));
        assert_eq!(name.is_some(), expected, "{spec}");
        assert_eq!(*case.build().unwrap().pod.target.key.name, *name.as_deref().unwrap_or("pi-driver"), "{spec}");
    }
}

#[test]
fn the_launcher_has_the_drivers_image_and_credentials_and_hands_on_its_fields() {
    check(
        "{sparkConf: {spark.kerberos.keytab: /keys/etl}, batchScheduler: volcano, arguments: ['$(POD)', 'a; b'],
          driver: {image: own, serviceAccount: etl, memory: 64g, sidecars: [{name: s}], tolerations: [{key: t}],
                   secrets: [{name: keys, path: /keys, secretType: Generic}], env: [{name: A, value: b}]}}",
        r#"{launcher: {serviceAccountName: etl, restartPolicy: Never, schedulerName: null, tolerations: [{key: t}],
              volumes: {keys-volume: {secret: {secretName: keys}}},
              containers: [{image: own, env: {A: {value: b}}, resources: {limits: {memory: 768Mi}},
                terminationMessagePolicy: FallbackToLogsOnError,
                args: [/bin/sh, -c, 'exec "${SPARK_HOME:-/opt/spark}/bin/spark-submit" "$@"', spark-submit,
                  --properties-file, /opt/oarlock/submit/spark.properties, --class, Pi, 'local:///pi.jar', '$$(POD)', 'a; b']}]},
            driver: {schedulerName: volcano, containers: {s: {name: s}}, spark: {env: {A: {value: b}}},
              metadata: {labels: {oarlock.dev/managed: 'true'}, annotations: {oarlock.dev/run: '3'},
                         ownerReferences: [{uid: uid-1, controller: true}]}},
            conf: {spark.submit.deployMode: cluster, spark.driver.host: null, spark.kubernetes.driver.pod.name: pi-driver,
                   spark.kubernetes.driver.podTemplateFile: /opt/oarlock/submit/driver.json}}"#,
    );
}
