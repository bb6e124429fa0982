//! Nothing that the API server would store makes the builder panic, or disagree with validation.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use oarlock_core::object::text;
use oarlock_core::{FieldPath, Problem, schema};
use oarlock_spark::{application, fingerprint, submit};
use serde_json::{Value, json};

use crate::built::Case;
use crate::fields::{leaves, rich_application, slot, spec_leaves};

const TEXTS: [&str; 8] = ["", " ", "-1", "0", "8191p", "1e308", "é{{$(:/.", "99999999999999999999"];

fn survives(base: &Case, path: &FieldPath, value: &Value) {
    let mut case = Case { object: base.object.clone(), settings: base.settings.clone(), spark_defaults: None };
    *slot(&mut case.object, &path.0) = value.clone();
    assert_eq!(case.build().is_err(), case.problems().iter().any(Problem::is_error), "{path} = {value}");
    case.with(submit::ui);
    assert!(fingerprint::of(&case.spec()).starts_with("v1:"));
}

#[test]
fn any_value_of_a_field() {
    let (base, crd) = (rich_application(), application::crd());
    // Deeper fields belong to Kubernetes' types, and are only copied.
    let own = spec_leaves(&crd).into_iter().filter(|(path, schema)| path.0.len() <= 5 && schema["enum"].is_null());
    for (path, schema) in own.filter(|(path, _)| !path.to_string().starts_with("spec.volumes[0].") || path.0.len() == 4)
    {
        let values = match (text(&schema["type"]), text(&schema["format"])) {
            ("string", _) => vec![json!(""), json!("é{{$(:/.".repeat(9))],
            ("integer", "int32") => vec![json!(0), json!(i32::MIN), json!(i32::MAX)],
            ("integer", _) => vec![json!(0), json!(i64::MIN), json!(i64::MAX)],
            _ => Vec::new(),
        };
        values.iter().for_each(|value| survives(&base, &path, value));
    }
}

#[test]
fn any_value_of_a_property() {
    let of_roles =
        ["memory", "memoryOverhead", "memoryOverheadFactor", "minMemoryOverhead", "cores", "instances", "port"];
    let others = [
        "kubernetes.executor.request.cores",
        "kubernetes.driver.volumes.",
        "kubernetes.driver.secretKeyRef.",
        "ui.port",
        "local.dir",
        "jars",
        "executor.pyspark.memory",
        "memory.offHeap.size",
        "driver.resource.gpu.amount",
        "dynamicAllocation.minExecutors",
    ];
    let keys = of_roles
        .iter()
        .flat_map(|key| [format!("driver.{key}"), format!("executor.{key}")])
        .chain(others.map(Into::into));
    let base = Case::new(
        "{mainApplicationFile: 'local:///a.py', batchScheduler: volcano,
          sparkConf: {spark.memory.offHeap.enabled: 'true', spark.dynamicAllocation.enabled: 'true', spark.executor.instances: '2147483647'}}",
    );
    for key in keys {
        let path = FieldPath::from("spec.sparkConf").key(&format!("spark.{key}"));
        TEXTS.iter().for_each(|text| survives(&base, &path, &json!(text)));
    }
}

#[test]
fn any_shape_of_a_template() {
    let pod = schema::structural::<PodTemplateSpec>();
    let mut paths: Vec<_> = leaves(&pod, FieldPath::default()).into_iter().map(|(path, _)| path.0).collect();
    paths = paths.iter().flat_map(|path| (1..=path.len().min(5)).map(|depth| path[..depth].to_vec())).collect();
    paths.retain(|path| path.len() < 4 || FieldPath(path.clone()).to_string().starts_with("spec.containers[0]"));
    paths.sort();
    paths.dedup();
    let base = rich_application();
    for (path, role) in paths.iter().zip(["driver", "executor"].iter().cycle()) {
        let path = FieldPath([&FieldPath::from("spec").key(role).key("template").0[..], path].concat());
        [json!("text"), json!([null]), json!({})].iter().for_each(|value| survives(&base, &path, value));
    }
}
