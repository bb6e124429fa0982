use oarlock_spark::settings::Settings;

use super::*;
use crate::workloads;

const APPLICATION: &str = "\
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
spec:
  type: Python
  sparkVersion: 4.0.1
  image: spark
  mainApplicationFile: local:///pi.py
  executor: {}
  driver:
    cores: 1
";

/// Checks [`APPLICATION`] with one piece of it rewritten.
#[track_caller]
fn check(piece: &str, rewritten: &str, expected: &[&str]) {
    thread_local!(static WORKLOADS: Vec<Workload> = workloads::all(&Settings::default()));
    assert!(APPLICATION.contains(piece));
    let manifests = Manifests::parse(&APPLICATION.replacen(piece, rewritten, 1));
    let report = WORKLOADS.with(|all| Report::from_manifests("f".to_owned(), manifests, Some("ns"), all).to_string());
    assert_eq!(report.replace("\n  hint: ", " | ").lines().collect::<Vec<_>>(), expected);
}

/// Checks [`APPLICATION`] with this for the driver's fields, on line 12. `expected` starts after `spec.driver.`.
#[track_caller]
fn check_driver(fields: &str, expected: &str) {
    check("cores: 1", fields, &[&format!("f:12: error: `spec.driver.{expected}")]);
}

#[test]
fn a_sound_manifest_has_no_findings() {
    check("cores: 1", "cores: 1.0\n    labels:\n    memory: ~\nstatus: {anything: 1}", &[]);
    check("name: pi", "generateName: pi-\n  namespace: ns", &[]);
}

#[test]
fn unknown_fields_get_their_likely_meaning() {
    check_driver("memroy: 1g", "memroy` is not a known field | did you mean `memory`?");
    check_driver("service_account: a", "service_account` is not a known field | did you mean `serviceAccount`?");
    check_driver("colour: red", "colour` is not a known field | remove it, or check its indentation");
    let misplaced = "f:13: error: `spec.instances` is not a known field | move it under `executor`";
    check("cores: 1", "cores: 1\n  instances: 2", &[misplaced]);
    check("type:", "tpye:", &["f:6: error: `spec.tpye` is not a known field | did you mean `type`?"]);
}

#[test]
fn wrong_types_show_the_value_as_written() {
    check_driver("cores: '2'", r#"cores` is the string "2", but must be a whole number | write 2 without quotes"#);
    check_driver("cores: 0.5", "cores` is the number 0.5, but must be a whole number | write digits only, such as `2`");
    check_driver("labels: {a: no}", r#"labels.a` is the boolean no, but must be a string | put it in quotes: "no""#);
    check_driver(
        "nodeSelector: disk=ssd",
        r#"nodeSelector` is the string "disk=ssd", but must be a map | write `disk: "ssd"` on a line of its own, indented"#,
    );
    check_driver("env: {A: b}", "env` is a map, but must be a list | start each item with `- `, as in `- name: …`");
    check_driver("env: [~]", "env[0]` is empty, but must be a map | give it a value, or remove it");
    let version =
        r#"f:7: error: `spec.sparkVersion` is the number 4.10, but must be a string | put it in quotes: "4.10""#;
    check("4.0.1", "4.10", &[version]);
}

#[test]
fn values_keep_to_their_limits() {
    check_driver("cores: 0", "cores` is 0, which is too small | use 1 or more");
    check_driver("cores: 3000000000", "cores` is 3000000000, which is too large | use 2147483647 or less");
    check_driver(
        "sidecars: [{name: a, image: b, resources: {limits: {memory: 1g}}}]",
        r#"sidecars[0].resources.limits.memory` is "1g", which is not a Kubernetes quantity | write it as `2`, `500m` (half a core), `512Mi` or `4Gi`"#,
    );
    let languages = r#"one of "Java", "Python", "Scala", "R""#;
    let wrong = format!(
        r#"f:6: error: `spec.type` is "python", which is not allowed | did you mean "Python"? Use {languages}"#
    );
    check("Python", "python", &[&wrong]);
    check("  type: Python\n", "", &[&format!("f:5: error: `spec.type` is missing | add `type` with {languages}")]);
}

#[test]
fn one_pass_finds_the_faults_of_the_schema_and_of_the_kind() {
    let expected = [
        "f:12: error: `spec.driver.coers` is not a known field | did you mean `cores`?",
        r#"f:13: error: `spec.driver.memory` is "1.5g", which is not a size that Spark reads | write "1536m""#,
    ];
    check("cores: 1", "coers: 1\n    memory: 1.5g", &expected);
}

#[test]
fn a_template_is_held_to_a_pod_but_may_be_partial() {
    check(
        "cores: 1",
        "template: {spec: {initContainers: [{name: a, image: b, resources: {limits: {cpu: 0.5}}}]}}",
        &[],
    );
    let warning = "f:12: warning: `spec.driver.template.spec.nodeSelectors` is not a known field of a pod";
    check("cores: 1", "template: {spec: {nodeSelectors: {}}}", &[&format!("{warning} | did you mean `nodeSelector`?")]);
    check_driver(
        "template: {spec: {hostPID: 'true'}}",
        r#"template.spec.hostPID` is the string "true", but must be true or false | write true without quotes"#,
    );
}

#[test]
fn a_slip_in_the_kind_is_no_reason_to_skip() {
    let kind = r#"f:2: error: `kind` is the string "SparkAplication" | did you mean `SparkApplication`?"#;
    check("SparkApplication", "SparkAplication", &[kind]);
    let fix = "write `apiVersion: sparkoperator.k8s.io/v1beta2`";
    check("v1beta2", "v1", &[&format!(r#"f:1: error: `apiVersion` is the string "sparkoperator.k8s.io/v1" | {fix}"#)]);
    check("apiVersion", "apiversion", &[&format!("f:1: error: `apiVersion` is missing | {fix}")]);
    check(
        "sparkoperator.k8s.io",
        "spark.apache.org",
        &["f:1: note: skipped a SparkApplication: not one of Oarlock's kinds"],
    );
}

#[test]
fn metadata_is_checked_too() {
    check("metadata:\n  name: pi\n", "", &["f:1: error: `metadata.name` is missing | add `name` under `metadata`"]);
    let clash = r#"f:5: error: `metadata.namespace` is "a", but the command says `-n ns` | remove one of the two"#;
    check("name: pi", "name: pi\n  namespace: a", &[clash]);
}

#[test]
fn escape_codes_do_not_reach_the_terminal() {
    let kind = "apiVersion: v1\nkind: \"\\e[2J\\n\\u202e\"\n---\napiVersion";
    check("apiVersion", kind, &[r"f:1: note: skipped a \u{1b}[2J\n\u{202e}: not one of Oarlock's kinds"]);
}
