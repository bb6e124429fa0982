//! The fields that spark-submit knows nothing of, and the ways round what it overwrites.

use oarlock_spark::settings::Settings;
use oarlock_spark::submit;
use serde_json::json;

use crate::built::{Case, SUBMISSION_ID, check, yaml};

/// Checks that the same fields give the same result in both roles.
#[track_caller]
fn check_both(shared: &str, role: &str, expected: &str) {
    let spec = format!("{{{shared} driver: {role}, executor: {role}}}");
    check(&spec, &format!("{{driver: {expected}, executor: {expected}}}"));
}

#[test]
fn every_object_is_marked_as_this_attempts() {
    let spec = "{batchScheduler: volcano, driverIngressOptions: [{servicePort: 1, ingressURLFormat: a.test}],
        sparkUIOptions: {serviceLabels: {own: label}}, monitoring: {prometheus: {jmxExporterJar: /a.jar}},
        driver: {template: {metadata: {namespace: other, ownerReferences: [{uid: other}]}}}}";
    let objects = Case::new(spec).objects();
    assert_eq!(objects.len(), 9);
    for object in objects {
        let metadata = &object.body["metadata"];
        let (labels, annotations, owner) =
            (&metadata["labels"], &metadata["annotations"], &metadata["ownerReferences"][0]);
        let marks = json!([
            [metadata["namespace"], owner["uid"], owner["controller"], labels["oarlock.dev/managed"]],
            [labels["sparkoperator.k8s.io/app-name"], labels["sparkoperator.k8s.io/submission-id"]],
            [annotations["oarlock.dev/run"], annotations["oarlock.dev/fingerprint"]],
        ]);
        assert_eq!(
            marks,
            json!([["jobs", "uid-1", true, "true"], ["pi", SUBMISSION_ID], ["3", "v1:f"]]),
            "{}",
            object.target
        );
    }
    check(
        "{}",
        "{executor: {metadata: {ownerReferences: [{uid: uid-1, controller: null, blockOwnerDeletion: null}]}}}",
    );
}

#[test]
fn ids_follow_the_submission_and_nothing_else() {
    let names = |submission_id| -> Vec<_> {
        let built = Case::new("{}").with(|app, attempt, settings| {
            submit::build(app, &submit::Attempt { submission_id, ..*attempt }, settings)
        });
        built.unwrap().support.into_iter().map(|object| object.target).collect()
    };
    assert_eq!(names("a"), names("a"));
    assert!(names("a").iter().all(|name| !names("b").contains(name)));
}

#[test]
fn fields_win_over_the_template() {
    check_both(
        "",
        "{tolerations: [{key: b}], podSecurityContext: {fsGroup: 1}, nodeSelector: {pool: b}, priorityClassName: high,
          template: {spec: {tolerations: [{key: a}], securityContext: {runAsUser: 2}, nodeSelector: {pool: a, zone: a}, priority: 5}}}",
        "{tolerations: [{key: a}, {key: b}], securityContext: {fsGroup: 1, runAsUser: null}, nodeSelector: {pool: b, zone: a},
          priorityClassName: high, priority: null}",
    );
    check_both("", "{hostNetwork: true}", "{hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}");
    check_both("", "{hostNetwork: false}", "{hostNetwork: null, dnsPolicy: null}");
    check_both("", "{gpu: {name: a.io/gpu, quantity: 2}}", "{spark: {resources: {limits: {a.io/gpu: '2'}}}}");
    check(
        "{driver: {memoryLimit: 2g}}",
        "{driver: {spark: {resources: {requests: {memory: 1408Mi}, limits: {memory: 2Gi}}}}}",
    );
    check(
        "{driver: {template: {spec: {containers: [{name: main, workingDir: /w}, {name: other}]}}, sidecars: [{name: last}]}}",
        "{driver: {containers: [{name: other}, {name: spark-kubernetes-driver, workingDir: /w}, {name: last}]}}",
    );
}

#[test]
fn a_pod_gets_the_volumes_that_any_of_its_containers_mounts() {
    check_both(
        "volumes: [{name: own, csi: {driver: d}}, {name: side, emptyDir: {}}, {name: unused, emptyDir: {}}],",
        "{volumeMounts: [{name: own, mountPath: /a}, {name: own, mountPath: /b}, {name: missing, mountPath: /c}],
          sidecars: [{name: s, volumeMounts: [{name: side, mountPath: /s}]}]}",
        "{volumes: {own: {csi: {driver: d}}, side: {name: side}, unused: null}, spark: {volumeMounts: {own: {mountPath: /b}, missing: null}}}",
    );
    check(
        "{executor: {configMaps: [{name: a, path: /1}, {name: a, path: /2}, {name: b.c, path: /3}]}}",
        "{executor: {volumes: [{name: a-vol}, {name: b-c-245a84d6-vol, configMap: {name: b.c}}]}}",
    );
}

#[test]
fn scratch_space_may_be_any_volume_and_spark_makes_each_executors_claim() {
    check(
        "{volumes: [{name: spark-local-dir-1, ephemeral: {}}], driver: {volumeMounts: [{name: spark-local-dir-1, mountPath: /s}]}}",
        "{driver: {volumes: {spark-local-dir-1: {ephemeral: {}, emptyDir: null}}, spark: {env: {SPARK_LOCAL_DIRS: {value: /s}}}}}",
    );
    let prefix = "spark.kubernetes.executor.volumes.persistentVolumeClaim.spark-local-dir-1";
    check(
        "{volumes: [{name: spark-local-dir-1, persistentVolumeClaim: {claimName: disk-SPARK_EXECUTOR_ID}}],
          executor: {volumeMounts: [{name: spark-local-dir-1, mountPath: /s}]}}",
        &format!(
            "{{executor: {{volumes: null}}, conf: {{{prefix}.mount.path: /s, {prefix}.options.claimName: disk-SPARK_EXECUTOR_ID}}}}"
        ),
    );
}

#[test]
fn an_executors_env_can_use_and_override_sparks() {
    check(
        "{executor: {envVars: {A: old}, env: [{name: A, value: '$(A):$(SPARK_EXECUTOR_ID):$(UNKNOWN)'}]}}",
        r#"{conf: {spark.executorEnv.A: null}, executor: {spark: {env: [
            {name: A, value: old},
            {name: SPARK_EXECUTOR_ID, valueFrom: {fieldRef: {fieldPath: "metadata.labels['spark-exec-id']"}}},
            {name: A, value: '$(A):$(SPARK_EXECUTOR_ID):$(UNKNOWN)'}]}}}"#,
    );
    check("{executor: {env: [{name: SPARK_USER, value: bob}]}}", "{conf: {spark.executorEnv.SPARK_USER: bob}}");
    check("{sparkConfigMap: mine}", "{conf: {spark.executorEnv.SPARK_CONF_DIR: /etc/spark/conf}}");
}

#[test]
fn what_spark_would_overwrite_on_an_executor_is_also_a_property() {
    check(
        "{executor: {terminationGracePeriodSeconds: 90, securityContext: {allowPrivilegeEscalation: true}}}",
        "{conf: {spark.kubernetes.executor.terminationGracePeriodSeconds: '90',
                 spark.kubernetes.executor.securityContext.allowPrivilegeEscalation: 'true'}}",
    );
    check(
        "{sparkConf: {spark.kubernetes.node.selector.pool: a, spark.kubernetes.scheduler.name: a},
          executor: {nodeSelector: {pool: b}, schedulerName: b}}",
        "{driver: {nodeSelector: {pool: a}, schedulerName: a},
          conf: {spark.kubernetes.executor.node.selector.pool: b, spark.kubernetes.executor.scheduler.name: b}}",
    );
    check("{executor: {template: {spec: {serviceAccountName: own}}}}", "{executor: {serviceAccount: own}}");
    check(
        "{executor: {serviceAccount: field, template: {spec: {serviceAccount: own}}}}",
        "{executor: {serviceAccount: field}}",
    );
    let limit = submit::executor_memory_limit(&Case::new("{executor: {memoryLimit: 3g}}").spec());
    assert_eq!(limit.unwrap().to_string(), "3Gi");
}

#[test]
fn dependencies_are_left_to_the_driver() {
    check(
        "{mainClass: null, mainApplicationFile: 's3a://b/app.jar', deps: {packages: ['g:a:1', 'g:b:2']}}",
        "{conf: {spark.jars: 's3a://b/app.jar', spark.jars.packages: 'g:a:1,g:b:2', spark.jars.ivy: /tmp/.ivy2},
          driver: {spark: {args: [driver, --properties-file, /opt/spark/conf/spark.properties, 's3a://b/app.jar']}}}",
    );
    check("{deps: {packages: ['g:a:1']}, sparkConf: {spark.jars.ivy: /own}}", "{conf: {spark.jars.ivy: /own}}");
    check(
        "{mode: client, mainApplicationFile: /app.jar}",
        "{driver: {metadata: {name: pi-driver}}, conf: {spark.submit.deployMode: client}}",
    );
}

#[test]
fn monitoring_adds_the_agent_and_only_the_files_that_the_image_lacks() {
    let spec = |more: &str| {
        format!(
            "{{monitoring: {{exposeDriverMetrics: true, {more}}}, sparkConf: {{spark.driver.extraJavaOptions: -Da}}}}"
        )
    };
    check(
        &spec("metricsProperties: own, prometheus: {jmxExporterJar: /j.jar}"),
        "{conf: {spark.driver.extraJavaOptions: '-Da -javaagent:/j.jar=8090:/etc/metrics/conf/prometheus.yaml',
                 spark.executor.extraJavaOptions: null, spark.metrics.namespace: jobs.pi},
          ConfigMap pi-prom-conf: {data: {metrics.properties: own}}, executor: {volumes: null},
          driver: {metadata: {annotations: {prometheus.io/port: '8090'}}, volumes: {pi-prom-conf-vol: {configMap: {name: pi-prom-conf}}}}}",
    );
    check(
        &spec("metricsPropertiesFile: /m, prometheus: {jmxExporterJar: /j.jar, configFile: /p, port: 9000, portName: jmx}"),
        "{conf: {spark.driver.extraJavaOptions: '-Da -javaagent:/j.jar=9000:/p', spark.metrics.conf: /m}, ConfigMap pi-prom-conf: null,
          driver: {volumes: {pi-prom-conf-vol: null}, spark: {ports: {jmx: {containerPort: 9000}}}}}",
    );
}

#[test]
fn layers_of_conf_apply_in_order() {
    let policy = "{defaults: {sparkConf: {spark.a: default, spark.b: default, spark.c: default, spark.executor.memory: 2g}},
                   enforced: {sparkConf: {spark.d: enforced, spark.driver.memory: 3g, spark.kubernetes.namespace: other}}}";
    let settings = Settings { policy: serde_json::from_value(yaml(policy)).unwrap(), ..Settings::default() };
    let mut case = Case::new("{sparkConf: {spark.c: own, spark.d: own}, driver: {memory: 9g}}").under(&settings);
    case.spark_defaults = Some("spark.b file \nspark.c file\nspark.kubernetes.authenticate.oauthToken t\n".into());
    case.gives(
        "{conf: {spark.a: default, spark.b: file, spark.c: own, spark.d: enforced, spark.executor.memory: 2g,
                 spark.driver.memory: 3g, spark.kubernetes.namespace: jobs, spark.kubernetes.authenticate.oauthToken: null}}",
    );
    case.spark_defaults = Some("spark.executor.memory 1.5g".into());
    let problem = case.build().unwrap_err().into_iter().find(|problem| problem.is_error()).unwrap().to_string();
    assert!(
        problem.starts_with(r#"`spec.sparkConfigMap` has a spark-defaults.conf that sets "spark.executor.memory""#),
        "{problem}"
    );
}

#[test]
fn the_operators_templates_lie_beneath_and_above_the_applications() {
    let policy = "
        defaults:
          executorTemplate: {spec: {priorityClassName: low, runtimeClassName: a, tolerations: [{key: a}], containers: [{name: agent}]}}
        enforced:
          executorTemplate:
            metadata: {labels: {tier: enforced}}
            spec:
              securityContext: {runAsNonRoot: true}
              containers: [{name: spark-kubernetes-executor, env: [{name: A, value: enforced}]}]";
    let settings = Settings { policy: serde_json::from_value(yaml(policy)).unwrap(), ..Settings::default() };
    let spec = "{executor: {priorityClassName: high, tolerations: [{key: b}], labels: {tier: own}, envVars: {A: own},
                            podSecurityContext: {runAsNonRoot: false, fsGroup: 1}}}";
    Case::new(spec).under(&settings).gives(
        "{executor: {priorityClassName: high, runtimeClassName: a, tolerations: [{key: a}, {key: b}],
                     securityContext: {runAsNonRoot: true, fsGroup: 1}, containers: [{name: agent}, {env: {A: {value: enforced}}}]},
          conf: {spark.kubernetes.executor.label.tier: enforced, spark.executorEnv.A: null}, driver: {runtimeClassName: null}}",
    );
    let misspelt = serde_json::from_value::<oarlock_spark::settings::Policy>(yaml(
        "{defaults: {driverTemplate: {spec: {tolerate: []}}}}",
    ));
    assert!(misspelt.unwrap_err().to_string().contains("template.spec.tolerate"));
}

#[test]
fn drivers_are_protected_by_setting_or_by_annotation() {
    for (setting, annotation, expected) in
        [(false, "null", "null"), (true, "null", "'true'"), (true, "'false'", "null"), (false, "'true'", "'true'")]
    {
        let mut case = Case::new("{}").under(&Settings { protect_drivers: setting, ..Settings::default() });
        if annotation != "null" {
            case = case.metadata(&format!("{{annotations: {{oarlock.dev/protect-driver: {annotation}}}}}"));
        }
        case.gives(&format!("{{driver: {{metadata: {{annotations: {{karpenter.sh/do-not-disrupt: {expected}}}}}}}}}"));
    }
}
