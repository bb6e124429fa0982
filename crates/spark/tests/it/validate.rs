//! Each fault is reported once, at the field that holds it.

use oarlock_core::Problem;
use serde_json::json;

use crate::built::Case;

/// `expected` starts with the field, and the rest of it is found in the message or the hint.
#[track_caller]
fn check(case: &Case, is_error: bool, expected: &str) {
    let (problems, (field, words)) = (case.problems(), expected.split_once(' ').unwrap());
    let found: Vec<_> = problems.iter().filter(|problem| problem.is_error() || !is_error).collect();
    let fits = |problem: &Problem| {
        problem.is_error() == is_error && problem.field.to_string() == field && problem.to_string().contains(words)
    };
    assert!(matches!(found[..], [problem] if fits(problem)), "wanted {expected}, found {problems:#?}");
    assert_eq!(case.build().is_err(), is_error);
}

#[test]
fn a_plain_application_has_no_problem() {
    assert_eq!(Case::new("{}").problems(), []);
}

#[test]
fn what_cannot_run_is_refused() {
    let cases = [
        ("{image: null}", "spec.image is not set"),
        ("{image: 'a b'}", r#"spec.image "a b""#),
        ("{imagePullPolicy: always}", "spec.imagePullPolicy write Always"),
        ("{mainApplicationFile: null}", "spec.mainApplicationFile is not set"),
        ("{mainApplicationFile: /app/a.jar}", r#"spec.mainApplicationFile write "local:///app/a.jar""#),
        ("{mode: client, mainApplicationFile: --help}", "spec.mainApplicationFile option"),
        ("{mainClass: ''}", "spec.mainClass is not set"),
        (
            "{deps: {files: ['https://a.test/a', 'file:///etc/passwd']}}",
            r#"spec.deps.files write "local:///etc/passwd""#,
        ),
        (r#"{arguments: [a, "\0"]}"#, "spec.arguments[1] NUL"),
        ("{driver: {memory: 1.5g}}", r#"spec.driver.memory write "1536m""#),
        ("{executor: {memory: '0'}}", "spec.executor.memory less than 1m"),
        (
            "{sparkConf: {spark.executor.memoryOverhead: 1Gi}}",
            r#"spec.sparkConf["spark.executor.memoryOverhead"] write "1g""#,
        ),
        ("{memoryOverheadFactor: NaN%}", "spec.memoryOverheadFactor fraction"),
        ("{executor: {memoryLimit: 1g}}", "spec.executor.memoryLimit below the request of 1408Mi"),
        ("{executor: {coreRequest: lots}}", "spec.executor.coreRequest quantity"),
        ("{executor: {cores: 2, coreLimit: 1500m}}", "spec.executor.coreLimit below the CPU request of 2"),
        ("{driver: {javaOptions: -Xmx2g}}", "spec.driver.javaOptions use spec.driver.memory"),
        ("{driver: {podName: Big}}", r#"spec.driver.podName "Big""#),
        ("{driver: {labels: {spark-role: x}}}", r#"spec.driver.labels["spark-role"] Spark sets itself"#),
        ("{executor: {labels: {a: 'b c'}}}", r#"spec.executor.labels.a "b c""#),
        ("{executor: {annotations: {a/b/c: d}}}", r#"spec.executor.annotations["a/b/c"] malformed"#),
        ("{driver: {secrets: [{name: a.b, path: /s}]}}", "spec.driver.secrets[0].name no dot"),
        ("{executor: {envSecretKeyRefs: {A: {name: a}}}}", "spec.executor.envSecretKeyRefs.A give both"),
        (
            "{driver: {sidecars: [{name: s, image: a}, {name: s, image: b}]}}",
            "spec.driver.sidecars[1].name another container",
        ),
        ("{driver: {volumeMounts: [{name: spark-local-dir-1}]}}", "spec.driver.volumeMounts[0].name names no volume"),
        ("{driver: {template: {spec: {nodeSelector: 'a=b'}}}}", "spec.driver.template.spec.nodeSelector not a map"),
        ("{sparkVersion: 2.4.8, driver: {template: {}}}", "spec.sparkVersion too old"),
        ("{nodeSelector: {a: b}, driver: {nodeSelector: {c: d}}}", "spec.driver.nodeSelector is not allowed"),
        ("{sparkConf: {spark.master: local}}", r#"spec.sparkConf["spark.master"] is not allowed"#),
        (
            "{sparkConf: {spark.kubernetes.namespace: other}}",
            r#"spec.sparkConf["spark.kubernetes.namespace"] is not allowed"#,
        ),
        ("{sparkConf: {spark.driver.port: '0'}}", r#"spec.sparkConf["spark.driver.port"] give a port"#),
        (
            "{sparkConf: {spark.driver.resource.gpu.amount: '1'}}",
            r#"spec.sparkConf["spark.driver.resource.gpu.amount"] gpu.vendor"#,
        ),
        (
            "{sparkConf: {spark.kubernetes.executor.volumes.nfs.a.mount.path: /a}}",
            r#"spec.sparkConf["spark.kubernetes.executor.volumes.nfs.a.mount.path"] nfs.a.options.path"#,
        ),
        (
            "{dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 2}}",
            "spec.dynamicAllocation.maxExecutors minimum of 3",
        ),
        ("{dynamicAllocation: {enabled: true, minExecutors: -1}}", r#"spec.dynamicAllocation.minExecutors "-1""#),
        ("{sparkUIOptions: {servicePort: 70000}}", "spec.sparkUIOptions.servicePort 70000"),
        ("{sparkUIOptions: {serviceType: Internal}}", "spec.sparkUIOptions.serviceType write ClusterIP"),
        (
            "{driverIngressOptions: [{servicePort: 1, ingressURLFormat: '{{$app}}.test'}]}",
            "spec.driverIngressOptions[0].ingressURLFormat not a URL",
        ),
        (
            "{driverIngressOptions: [{servicePort: 1, ingressURLFormat: a}, {servicePort: 1, ingressURLFormat: b}]}",
            "spec.driverIngressOptions[1].servicePort earlier entry",
        ),
    ];
    for (spec, expected) in cases {
        check(&Case::new(spec), true, expected);
    }
    check(&Case::new("{}").metadata("{name: 9pi}"), true, r#"metadata.name "9pi""#);
}

#[test]
fn what_is_too_large_is_refused() {
    let mebibyte = "x".repeat(1 << 20);
    let cases = [
        (json!({"sparkConf": {"spark.a": mebibyte}}), "spec.sparkConf a ConfigMap holds"),
        (json!({"executor": {"env": [{"name": "A", "value": mebibyte}]}}), "spec.executor a ConfigMap holds"),
        (json!({"arguments": [&mebibyte[..1 << 17]]}), "spec.arguments[0] Linux allows"),
    ];
    for (spec, expected) in cases {
        check(&Case::patched(&json!({"spec": spec})), true, expected);
    }
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    let cases = [
        ("{failureRetries: 3}", "spec.failureRetries restartPolicy.onFailureRetries"),
        ("{type: Python}", "spec.type extension"),
        ("{type: Python, mainApplicationFile: 'local:///a.py'}", "spec.mainClass no effect"),
        ("{sparkConf: {fs.a: b}}", r#"spec.sparkConf["fs.a"] hadoopConf"#),
        ("{sparkConf: {spark.app.name: other}}", r#"spec.sparkConf["spark.app.name"] the operator overrides"#),
        (
            "{sparkConf: {spark.driver.memory: 2g}, driver: {memory: 1g}}",
            r#"spec.sparkConf["spark.driver.memory"] `spec.driver.memory` overrides"#,
        ),
        (
            "{sparkConf: {spark.kubernetes.driver.podTemplateFile: /t}}",
            r#"spec.sparkConf["spark.kubernetes.driver.podTemplateFile"] spec.driver.template"#,
        ),
        ("{driver: {memory: 256m}}", "spec.driver.memory 450m"),
        ("{volumes: [{name: v}]}", "spec.volumes[0].name no container mounts"),
        ("{executor: {volumeMounts: [{name: v}]}}", "spec.executor.volumeMounts[0].name names no volume"),
        ("{executor: {coreLimit: '1', memoryLimit: 2g}}", "spec.executor.memoryLimit QoS"),
        ("{executor: {env: [{name: SPARK_LOCAL_DIRS, value: /a}]}}", "spec.executor.env[0] Spark overwrites"),
        (
            "{sparkConf: {spark.decommission.enabled: 'true'}, executor: {lifecycle: {}}}",
            "spec.executor.lifecycle decommission.script",
        ),
        (
            "{sparkConf: {spark.kerberos.keytab: /k}, driver: {memoryLimit: 2g}}",
            "spec.driver.memoryLimit real spark-submit",
        ),
        ("{driver: {template: {spec: {tolerate: []}}}}", "spec.driver.template.spec.tolerate spelling"),
        (
            "{driver: {template: {spec: {containers: [{image: a}]}}}}",
            "spec.driver.template.spec.containers[0].image use spec.image",
        ),
        ("{batchScheduler: other}", "spec.batchScheduler gets no group"),
        ("{batchSchedulerOptions: {queue: q}}", "spec.batchSchedulerOptions.queue no batchScheduler"),
        ("{dynamicAllocation: {maxExecutors: 3}}", "spec.dynamicAllocation enabled"),
        ("{monitoring: {exposeDriverMetrics: true}}", "spec.monitoring prometheus"),
        ("{sparkUIOptions: {ingressTLS: [{secretName: s}]}}", "spec.sparkUIOptions.ingressTLS --ingress-url-format"),
    ];
    for (spec, expected) in cases {
        check(&Case::new(spec), false, expected);
    }
}
