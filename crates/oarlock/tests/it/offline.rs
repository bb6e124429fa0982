//! The commands that need no cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use oarlock_testkit::{Cluster, checkout};
use serde_json::{Value, json};

use crate::OARLOCK;

fn command(args: &str) -> Command {
    let mut command = Command::new(OARLOCK);
    command.args(args.split(' ')).current_dir(checkout());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, standard output and standard error.
fn run(args: &str, stdin: &str) -> (Option<i32>, String, String) {
    let mut child = command(args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn render(args: &str, stdin: &str) -> Vec<Value> {
    let (status, list, remarks) = run(&format!("render -o json {args}"), stdin);
    assert_eq!(status, Some(0), "{remarks}");
    serde_json::from_str::<Value>(&list).unwrap()["items"].as_array().unwrap().clone()
}

fn kinds(objects: &[Value]) -> Vec<&str> {
    let mut kinds: Vec<_> = objects.iter().map(|object| object["kind"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    kinds
}

fn application(changes: Value) -> String {
    let mut application = json!({
        "apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "pi"},
        "spec": {
            "type": "Python", "sparkVersion": "4.0.1", "image": "spark", "mainApplicationFile": "local:///pi.py",
            "driver": {}, "executor": {},
        },
    });
    oarlock_core::patch::apply(&mut application["spec"], &changes);
    application.to_string()
}

#[test]
fn the_exit_status_tells_a_bad_input_from_a_bad_command() {
    let (warned, wrong) = (application(json!({"retryInterval": 1})), application(json!({"imgae": "a"})));
    let cases = [
        ("check -", &*warned, 0, "<stdin>:1: warning: `spec.retryInterval`", ""),
        ("check examples/spark-connect.yaml -", &wrong, 1, "2 objects checked, 0 skipped: 1 error, 0 warnings", ""),
        ("check absent.yaml", "", 1, "absent.yaml: error: cannot read it", ""),
        ("check /dev/zero", "", 1, "larger than 16 MiB", ""),
        ("check -", "# nothing", 1, "", "there is no object"),
        ("render -", &warned, 0, "kind: List", "warning: `spec.retryInterval`"),
        ("render -", &wrong, 1, "", "did you mean `image`?"),
        ("check", "", 2, "", "Usage"),
        ("render - -o xml", "", 2, "", "possible values: yaml, json"),
        ("-n Team crds", "", 2, "", "a namespace is"),
    ];
    for (args, stdin, status, out, remark) in cases {
        let found = run(args, stdin);
        let says = |text: &str, expected: &str| text.contains(expected) && text.is_empty() == expected.is_empty();
        assert!(found.0 == Some(status) && says(&found.1, out) && says(&found.2, remark), "{args}: {found:?}");
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_failure() {
    let mut child = command("crds").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn the_examples_are_sound() {
    for example in std::fs::read_dir(checkout().join("examples")).unwrap() {
        let (_, report, _) = run(&format!("check examples/{}", example.unwrap().file_name().display()), "");
        assert!(report.ends_with(": 0 errors, 0 warnings\n"), "{report}");
    }
}

#[test]
fn each_kind_renders_what_its_first_attempt_creates() {
    let of_an_application = ["ConfigMap", "ConfigMap", "Pod", "Service", "Service"];
    assert_eq!(kinds(&render("examples/spark-pi.yaml", "")), of_an_application);
    assert_eq!(kinds(&render("-", &application(json!({"suspend": true})))), of_an_application);
    assert_eq!(kinds(&render("examples/spark-connect.yaml", "")), ["ConfigMap", "Pod", "Service"]);
    assert!(kinds(&render("examples/spark-pi.yaml --ingress-url-format=ui.example.com", "")).contains(&"Ingress"));

    let runs = render("examples/spark-scheduled.yaml -n team", "");
    assert_eq!(kinds(&runs), ["SparkApplication"]);
    let objects = render("-", &runs[0].to_string());
    assert_eq!(kinds(&objects), of_an_application);
    assert!(objects.iter().all(|object| object["metadata"]["namespace"] == "team"));
    assert_eq!(objects, render("-", &runs[0].to_string()), "a second rendering differs");
}

#[test]
fn rendered_yaml_means_the_same_to_kubectl() {
    let arguments =
        ["yes", "N", "1e3", "0755", "1_0", "1:30", "~", "", " a", "a: b", "a #b", "a\n---\nb\n", "\u{1b}\u{85}é"];
    let input = application(json!({"arguments": arguments, "driver": {"labels": {"on": "off"}}}));
    let (_, yaml, _) = run("render -", &input);
    let read = Cluster::api().try_kubectl(&["create", "--dry-run=client", "-o", "json", "-f", "-"], &yaml).unwrap();
    let read: Vec<Value> = serde_json::Deserializer::from_str(&read).into_iter().map(Result::unwrap).collect();
    assert_eq!(read, render("-", &input));
}
