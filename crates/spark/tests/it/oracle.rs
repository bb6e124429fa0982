//! Holds native submission to the real spark-submit.
//!
//! Each case in `oracle.yaml` says one application twice, independently: as a spec, and as spark-submit's flags.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use oarlock_core::object::{items, text};
use oarlock_testkit::{lab, spark_home};
use serde_json::{Value, json};

use crate::built::{Case, SUBMISSION_ID, yaml};

#[test]
fn native_submission_equals_spark_submit() {
    let (home, cases) = (spark_home("4.0.4"), yaml(include_str!("oracle.yaml")));
    let cases: Vec<_> = cases.as_object().unwrap().iter().collect();
    assert!(cases.len() >= 20);
    let differences: Vec<_> = thread::scope(|scope| {
        let compare_all = |cases: &[(&String, &Value)]| -> Vec<_> {
            cases.iter().flat_map(|(name, case)| compare(&home, name, case)).collect()
        };
        let halves: Vec<_> =
            cases.chunks(cases.len().div_ceil(2)).map(|half| scope.spawn(move || compare_all(half))).collect();
        halves.into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn compare(home: &Path, name: &str, case: &Value) -> Vec<String> {
    let labels = &case["labels"];
    let application = Case::patched(&json!({"metadata": {"name": name, "labels": labels}, "spec": case["spec"]}));
    let submission = application.build().unwrap_or_else(|problems| panic!("{name}: {problems:#?}"));
    let ours = comparable(submission.support.into_iter().chain([submission.pod]).map(|manifest| manifest.body));
    let theirs = comparable(spark_submit(home, &flags(name, case)));
    let mut differences = Vec::new();
    diff(name, &ours, &theirs, &mut differences);
    differences
}

/// What Kubeflow's operator passes for every application, and then the case's own.
fn flags(name: &str, case: &Value) -> Vec<String> {
    let mut conf = vec![
        "spark.kubernetes.namespace=jobs".to_owned(),
        "spark.kubernetes.container.image=spark".to_owned(),
        format!("spark.kubernetes.driver.pod.name={name}-driver"),
        "spark.executor.instances=1".to_owned(),
    ];
    for role in ["driver", "executor"] {
        let (own, label) =
            (&case["spec"][role]["template"], format!("spark.kubernetes.{role}.label.sparkoperator.k8s.io"));
        let bare = json!({"spec": {"containers": [{"name": format!("spark-kubernetes-{role}")}]}});
        let file = scratch(name).join(role);
        fs::write(&file, if own.is_null() { &bare } else { own }.to_string()).unwrap();
        conf.extend(own.is_null().then(|| format!("{label}/mutated-by-spark-operator=true")));
        conf.extend([
            format!("spark.{role}.cores=1"),
            format!("spark.{role}.memory=1g"),
            format!("spark.kubernetes.{role}.container.image=spark"),
            format!("spark.kubernetes.{role}.podTemplateFile={}", file.display()),
            format!("spark.kubernetes.{role}.podTemplateContainerName=spark-kubernetes-{role}"),
            format!("{label}/app-name={name}"),
            format!("{label}/launched-by-spark-operator=true"),
            format!("{label}/submission-id={SUBMISSION_ID}"),
        ]);
    }
    conf.retain(|entry| !items(&case["without"]).iter().any(|key| entry.starts_with(text(key))));
    conf.extend(items(&case["conf"]).iter().map(|entry| text(entry).replace("K.", "spark.kubernetes.")));

    let jar = json!(["--class", "Pi", "local:///pi.jar"]);
    let last = items(case.get("flags").unwrap_or(&jar)).iter().map(|flag| text(flag).to_owned());
    let conf = conf.into_iter().flat_map(|entry| ["--conf".to_owned(), entry]);
    ["--name".to_owned(), name.to_owned()].into_iter().chain(conf).chain(last).collect()
}

fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("oracle").join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn spark_submit(home: &Path, flags: &[String]) -> Vec<Value> {
    let mut oracle = lab("spark-oracle");
    // Kubeflow's operator runs as the user `spark`. This variable says the same, but would beat a proxy user.
    if !flags.iter().any(|flag| flag == "--proxy-user") {
        oracle.env("SPARK_USER", "spark");
    }
    let output = oracle.arg(home).args(flags).env("LC_ALL", "C.UTF-8").output().unwrap();
    assert!(output.status.success(), "{flags:?}\n{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The objects by kind and name, less their ids and the intended differences that docs/spark-fields.md lists.
fn comparable(objects: impl IntoIterator<Item = Value>) -> Value {
    let objects = objects.into_iter().map(|object| {
        let mut object: Value = serde_json::from_str(&without_ids(&object.to_string())).unwrap();
        let is_pod = object["kind"] == "Pod";
        let metadata = &mut object["metadata"];
        metadata["uid"].take();
        metadata["ownerReferences"].take();
        metadata["annotations"]["oarlock.dev/run"].take();
        metadata["annotations"]["oarlock.dev/fingerprint"].take();
        metadata["labels"]["oarlock.dev/managed"].take();
        if !is_pod {
            metadata["labels"]["sparkoperator.k8s.io/app-name"].take();
            metadata["labels"]["sparkoperator.k8s.io/submission-id"].take();
        }
        // Spark copies this file verbatim, so it says nothing here. The recorded applications cover executors.
        if let Some(template) = object.pointer_mut("/data/podspec-configmap-key") {
            *template = "an executor template".into();
        }
        if let Some(file) = object.pointer_mut("/data/spark.properties") {
            let own = ["#", "spark.app.submitTime=", "spark.master=", "spark.kubernetes.driver.podTemplateFile="];
            let lines = text(file).lines().filter(|line| !own.iter().any(|start| line.starts_with(start)));
            *file = lines.map(|line| (line, true)).collect();
        }
        settle(&mut object, "");
        (format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"])), object)
    });
    objects.collect()
}

/// Masks each run of 16 or more hex digits and dashes that is shaped like one of Spark's ids.
fn without_ids(json: &str) -> String {
    let shapes = ["x".repeat(32), [8, 4, 4, 4, 12].map(|digits| "x".repeat(digits)).join("-"), "x".repeat(16)];
    let (mut masked, mut rest) = (String::new(), json);
    while let Some(next) = rest.chars().next() {
        let fits = |shape: &&String| {
            let digit_fits =
                |(want, found): (u8, u8)| if want == b'x' { found.is_ascii_hexdigit() } else { found == want };
            rest.len() >= shape.len() && shape.bytes().zip(rest.bytes()).all(digit_fits)
        };
        let (piece, length) =
            shapes.iter().find(fits).map_or((&rest[..next.len_utf8()], next.len_utf8()), |id| ("ID", id.len()));
        masked.push_str(piece);
        rest = &rest[length..];
    }
    masked
}

/// Drops what the API server reads as absent, and sorts the lists that Spark fills in hash order.
fn settle(value: &mut Value, field: &str) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            settle(value, name);
            let is_blank = value.is_null() || *value == json!([]) || (*value == json!({}) && name != "emptyDir");
            let is_default = ["medium", "subPath", "subPathExpr", "type"].contains(&name.as_str()) && value == "";
            !(is_blank || is_default || (name == "readOnly" && value == false))
        }),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| settle(item, ""));
            if ["env", "volumes", "volumeMounts"].contains(&field) {
                items.sort_by_key(|item| text(&item["name"]).to_owned());
            }
            // Spark shuffles these.
            for variable in items.iter_mut().filter(|item| item["name"] == "SPARK_LOCAL_DIRS") {
                let mut folders: Vec<_> = text(&variable["value"]).split(',').collect();
                folders.sort_unstable();
                variable["value"] = folders.join(",").into();
            }
            // And numbers its own volumes after the shuffle.
            if field == "volumeMounts" {
                let is_numbered =
                    |mount: &&mut Value| text(&mount["name"]).trim_end_matches(char::is_numeric) == "spark-local-dir-";
                items.iter_mut().filter(is_numbered).for_each(|mount| mount["name"] = "spark-local-dir-N".into());
                items.sort_by_key(|mount| text(&mount["mountPath"]).to_owned());
            }
        }
        _ => {}
    }
}

fn diff(at: &str, ours: &Value, theirs: &Value, differences: &mut Vec<String>) {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => {
            for name in left.keys().chain(right.keys().filter(|name| !left.contains_key(*name))) {
                diff(&format!("{at} / {name}"), &ours[name], &theirs[name], differences);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            left.iter().zip(right).for_each(|(ours, theirs)| diff(at, ours, theirs, differences));
        }
        _ if ours != theirs => differences.push(format!("{at}: ours is {ours}, spark-submit's is {theirs}")),
        _ => {}
    }
}
