//! Our CRDs against Kubeflow's: on paper, and on a real API server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oarlock_core::object::{items, text};
use oarlock_core::patch;
use oarlock_testkit::{Api, Cluster, kind, shared_dir, wait_for};
use serde_json::{Value, json};

use crate::OARLOCK;
use crate::corpus::{compare, oarlock_crds, yaml_files};
use crate::stage::yaml;

#[test]
fn our_schemas_admit_all_that_kubeflows_do() {
    let Some(shared) = shared_dir() else { return };
    let found = compare(&shared.join("corpus/kubeflow/crds"), "", 3);
    // The server runs a CEL rule only over lists and strings of bounded size.
    let intended = ["ScheduledSparkApplication.spec.template", "SparkApplication.spec"].map(|spec| {
        [
            format!("{spec}.driverIngressOptions: maxItems is 64"),
            format!("{spec}.driverIngressOptions[].ingressURLFormat: maxLength is 2048"),
        ]
    });
    let meaningless = [
        r#"concurrencyPolicy: allows only ["Allow","Forbid","Replace",""]"#,
        "failedRunHistoryLimit: minimum is 0",
        "successfulRunHistoryLimit: minimum is 0",
    ];
    let meaningless = meaningless.map(|refusal| format!("ScheduledSparkApplication.spec.{refusal}"));
    assert_eq!(found, [&meaningless[..], &intended.concat()].concat());
}

/// The files of Kubeflow's examples. One of them has a placeholder for its image, and is not YAML until that is filled in.
fn examples(shared: &Path) -> Vec<(PathBuf, String)> {
    let fill_in = |line: &str| match line.split_once("image: {") {
        Some((indent, _)) => format!("{indent}image: spark\n"),
        None => format!("{line}\n"),
    };
    let files = yaml_files(&shared.join("corpus/kubeflow/examples"));
    assert!(files.len() >= 15);
    files
        .into_iter()
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap().lines().map(fill_in).collect()))
        .collect()
}

#[test]
fn check_accepts_every_example_of_kubeflows() {
    let Some(shared) = shared_dir() else { return };
    for (file, manifests) in examples(&shared) {
        let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file.file_name().unwrap());
        fs::write(&copy, manifests).unwrap();
        for command in ["check", "render"] {
            let output = Command::new(OARLOCK).arg(command).arg(&copy).output().unwrap();
            assert!(output.status.success(), "{command} {file:?}: {output:?}");
        }
    }
}

/// Changes to a valid spec that Kubeflow's webhook refuses, and words of our refusal.
const REFUSED: [(&str, &str); 8] = [
    ("{sparkConf: {spark.master: local}}", r#"sparkConf key "spark.master" is not allowed"#),
    ("{sparkConf: {spark.kubernetes.authenticate.driver.serviceAccountName: a}}", "is not allowed"),
    ("{nodeSelector: {a: b}, executor: {nodeSelector: {c: d}}}", "keep one of the two"),
    ("{sparkVersion: 2.4.8, driver: {template: {}}}", "Spark 3.0.0 or later"),
    ("{driverIngressOptions: [{servicePort: 1, servicePortName: a}]}", "needs an ingressURLFormat"),
    (
        "{driverIngressOptions: [{servicePort: 1, servicePortName: a, ingressURLFormat: ''}]}",
        "needs an ingressURLFormat",
    ),
    (
        "{driverIngressOptions: [{servicePort: 1, servicePortName: a, ingressURLFormat: a}, {servicePort: 1, servicePortName: b, ingressURLFormat: b}]}",
        "servicePort of its own",
    ),
    (
        "{driverIngressOptions: [{servicePort: 1, servicePortName: a, ingressURLFormat: a}, {servicePort: 2, servicePortName: b, ingressURLFormat: a}]}",
        "ingressURLFormat of its own",
    ),
];

/// An application with these changes to its spec, and a schedule with that spec as its template.
fn both_kinds(name: &str, changes: &str) -> [Value; 2] {
    let mut spec =
        yaml("{type: Python, sparkVersion: 4.0.4, mainApplicationFile: 'local:///a.py', driver: {}, executor: {}}");
    spec.as_object_mut().unwrap().append(yaml(changes).as_object_mut().unwrap());
    let object =
        |(version, kind), spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    [
        object(kind::SPARK_APPLICATION, spec.clone()),
        object(kind::SCHEDULED_SPARK_APPLICATION, json!({"schedule": "@daily", "template": spec})),
    ]
}

#[test]
fn the_server_defaults_and_refuses_as_kubeflows_webhook_does() {
    let cluster = Cluster::api();
    cluster.install_crds(OARLOCK);
    let namespace = cluster.namespace("crds");
    let near_misses = "{sparkVersion: 3.0.0, nodeSelector: {a: b}, sparkConf: {spark.masterful: a}, driver: {template: {}, nodeSelector: {}},
        driverIngressOptions: [{servicePort: 1, servicePortName: a, ingressURLFormat: a}, {servicePort: 2, servicePortName: a, ingressURLFormat: b}]}";
    let [application, schedule] = both_kinds("sound", near_misses).map(|object| namespace.create(&object));
    for spec in [&application["spec"], &schedule["spec"]["template"]] {
        assert_eq!([&spec["mode"], &spec["restartPolicy"]], [&json!("cluster"), &json!({"type": "Never"})]);
    }
    let out_of_range =
        [("{mode: local}", "Unsupported value"), ("{executor: {instances: 0}}", "greater than or equal to 1")];
    for (changes, words) in REFUSED.into_iter().chain(out_of_range) {
        for object in both_kinds("faulty", changes) {
            let refusal = namespace.try_create(&object).unwrap_err();
            assert!(refusal.message.contains(words), "{changes}: {refusal:?}");
        }
        let edit = namespace.try_patch(kind::SPARK_APPLICATION, "sound", &json!({"spec": yaml(changes)}));
        assert!(edit.unwrap_err().message.contains(words), "{changes}");
    }
    for name in ["9lives", "a.b", &"a".repeat(64)] {
        assert!(namespace.try_create(&both_kinds(name, "{}")[0]).unwrap_err().message.contains("DNS-1035"), "{name}");
    }
}

/// Whether `now` has all that `before` had. It may have gained defaults.
fn keeps(now: &Value, before: &Value) -> bool {
    match before {
        Value::Object(fields) => now.is_object() && fields.iter().all(|(name, field)| keeps(&now[name], field)),
        Value::Array(list) => {
            items(now).len() == list.len() && items(now).iter().zip(list).all(|(now, it)| keeps(now, it))
        }
        _ => now == before,
    }
}

fn stored(api: &Api) -> Vec<Value> {
    let kinds = [kind::SPARK_APPLICATION, kind::SCHEDULED_SPARK_APPLICATION, kind::SPARK_CONNECT];
    kinds.into_iter().flat_map(|kind| api.list(kind, "")).collect()
}

#[test]
fn plain_apply_replaces_kubeflows_crds_and_loses_nothing() {
    let Some(shared) = shared_dir() else { return };
    let cluster = Cluster::private_api();
    cluster.kubectl(&["create", "-f", shared.join("corpus/kubeflow/crds").to_str().unwrap()]);
    wait_for("Kubeflow's CRDs are served", || {
        cluster.try_kubectl(&["get", "sparkapp,scheduledsparkapp,sparkconnect"], "").ok()
    });
    let apply_examples = || examples(&shared).iter().for_each(|(_, manifests)| cluster.apply(manifests));
    apply_examples();
    // Without its webhook, or before v2.5, Kubeflow's operator has all of these stored.
    let faulty =
        REFUSED.iter().enumerate().flat_map(|(number, (changes, _))| both_kinds(&format!("{number}-old"), changes));
    let faulty: Vec<_> = faulty.map(|object| cluster.create(&object)).collect();
    let status = yaml(
        "{applicationState: {state: RUNNING, errorMessage: e}, sparkApplicationId: a, submissionID: s, executionAttempts: 1,
          submissionAttempts: 2, lastSubmissionAttemptTime: '2026-01-01T00:00:00Z', executorState: {e: RUNNING},
          driverInfo: {podName: p, webUIServiceName: s, webUIPort: 1, webUIAddress: a, webUIIngressName: i, webUIIngressAddress: u}}",
    );
    cluster.patch_status(kind::SPARK_APPLICATION, "spark-pi", &status);
    let before = stored(&cluster);

    cluster.apply(&oarlock_crds());
    for probe in both_kinds("probe", REFUSED[0].0) {
        let dry_run = || cluster.try_kubectl(&["create", "--dry-run=server", "-f", "-"], &probe.to_string());
        wait_for("our CRDs are in force", || dry_run().err().filter(|refusal| refusal.contains("is not allowed")));
    }
    let after = stored(&cluster);
    assert_eq!(after.len(), before.len());
    for (now, before) in after.iter().zip(&before) {
        assert!(keeps(now, before), "{before}\nbecame {now}");
    }
    for object in &faulty {
        let (kind, name) = ((text(&object["apiVersion"]), text(&object["kind"])), text(&object["metadata"]["name"]));
        let status = if kind == kind::SPARK_APPLICATION { status.clone() } else { json!({"reason": "r"}) };
        cluster.patch_status(kind, name, &status);
        cluster.patch(kind, name, &json!({"spec": {"suspend": true}}));
    }

    cluster.kubectl(&["delete", "sparkapp,scheduledsparkapp,sparkconnect", "--all", "--wait=false"]);
    apply_examples();
}

fn connect(changes: Value) -> Value {
    let mut connect = json!({
        "apiVersion": kind::SPARK_CONNECT.0, "kind": kind::SPARK_CONNECT.1, "metadata": {"name": "c"},
        "spec": {"sparkVersion": "4.0.1", "image": "spark", "server": {}, "executor": {}},
    });
    patch::apply(&mut connect, &changes);
    connect
}

fn schedule(changes: Value) -> Value {
    let template = json!({"type": "Python", "sparkVersion": "4.0.1", "image": "spark", "mainApplicationFile": "local:///a.py",
                          "driver": {}, "executor": {}});
    let (api_version, kind) = kind::SCHEDULED_SPARK_APPLICATION;
    let mut schedule = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "s"},
                              "spec": {"schedule": "@daily", "template": template}});
    patch::apply(&mut schedule, &changes);
    schedule
}

#[test]
fn the_server_and_check_refuse_the_same_schedules_and_connect_servers() {
    let cluster = Cluster::api();
    cluster.install_crds(OARLOCK);
    let namespace = cluster.namespace("refusals");
    let named = |length: usize| json!({"metadata": {"name": "a".repeat(length)}});
    let counts = |counts| json!({"spec": {"dynamicAllocation": counts}});
    let cases = [
        (connect(named(56)), ""),
        (connect(named(57)), "at most 56 characters"),
        (connect(json!({"spec": {"image": null}})), "image must be specified"),
        (connect(json!({"spec": {"sparkVersion": ""}})), "sparkVersion is required"),
        (connect(json!({"spec": {"server": {"memory": "2GB"}}})), ""),
        (connect(json!({"spec": {"executor": {"memory": "1.5g"}}})), "memory must be a whole number"),
        (connect(json!({"spec": {"sparkConf": {"spark.master": "local"}}})), "is not allowed"),
        (connect(counts(json!({"enabled": true, "minExecutors": 2, "initialExecutors": 2}))), ""),
        (connect(counts(json!({"enabled": true, "minExecutors": 2, "initialExecutors": 1}))), "cannot be greater"),
        (connect(counts(json!({"enabled": true, "maxExecutors": -1}))), "non-negative"),
        (connect(counts(json!({"maxExecutors": -1}))), ""),
        (schedule(named(63)), ""),
        (schedule(json!({"metadata": {"name": "9s"}})), "DNS-1035"),
        (schedule(json!({"spec": {"concurrencyPolicy": "forbid"}})), "Unsupported value"),
        (schedule(json!({"spec": {"failedRunHistoryLimit": -1}})), "greater than or equal to 0"),
        (schedule(json!({"spec": {"template": {"sparkConf": {"spark.master": "local"}}}})), "is not allowed"),
    ];
    let file = namespace.kubeconfig().with_file_name(format!("{}.json", namespace.name()));
    for (object, refusal) in cases {
        let answer = namespace.try_kubectl(&["create", "--dry-run=server", "-f", "-"], &object.to_string()).err();
        assert!(
            answer.as_ref().map_or(refusal.is_empty(), |no| !refusal.is_empty() && no.contains(refusal)),
            "{object}: {answer:?}"
        );
        fs::write(&file, object.to_string()).unwrap();
        let checked = Command::new(OARLOCK).arg("check").arg(&file).output().unwrap();
        assert_eq!(
            checked.status.success(),
            refusal.is_empty(),
            "{object}: {}",
            String::from_utf8_lossy(&checked.stdout)
        );
    }
}
