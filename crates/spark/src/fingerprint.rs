//! Tells a user's edit from an update that changes nothing, since only an edit may run an application again.
//!
//! **Invariant:** a spec's fingerprint is the same in every release. A field that is absent adds nothing to it, so
//! fields can be added. The tables here are frozen: to change one takes a new version prefix.

use oarlock_core::Quantity;
use oarlock_core::names::digest;
use serde_json::{Value, json};

use crate::spec::SparkApplicationSpec;

/// Maps whose keys are the user's. An empty value means something there.
const USERS_MAPS: [&str; 12] = [
    "annotations",
    "envVars",
    "hadoopConf",
    "ingressAnnotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "options",
    "serviceAnnotations",
    "serviceLabels",
    "sparkConf",
    "volumeAttributes",
];
/// Empty, these select everything or no class. Absent, they select nothing or the default class.
const MEANINGFUL_WHEN_EMPTY: [&str; 3] = ["labelSelector", "namespaceSelector", "storageClassName"];
/// For any other field, `false` and `0` may differ from leaving it out.
const ZERO_BY_DEFAULT: [&str; 20] = [
    "divisor",
    "enabled",
    "exposeDriverMetrics",
    "exposeExecutorMetrics",
    "failureThreshold",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "optional",
    "periodSeconds",
    "quantity",
    "readOnly",
    "shareProcessNamespace",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
];
/// Go clients respell quantities: `0.5` comes back as `500m`.
const QUANTITIES: [&str; 2] = ["divisor", "sizeLimit"];
const QUANTITY_MAPS: [&str; 4] = ["limits", "overhead", "requests", "resources"];

pub fn of(spec: &SparkApplicationSpec) -> String {
    let mut json = json!(spec);
    for (pointer, default, unless_in_conf) in defaults(spec) {
        let field = json.pointer_mut(pointer).filter(|_| !spec.spark_conf.contains_key(unless_in_conf));
        field.filter(|field| **field == default).map(Value::take);
    }
    for field in ["suspend", "timeToLiveSeconds"] {
        json[field].take();
    }
    of_json(json)
}

/// For a spec that has no defaults to take out.
pub(crate) fn of_json(mut json: Value) -> String {
    normalise(&mut json, "");
    json.sort_all_objects();
    format!("v1:{}", &digest(&[&json.to_string()])[..32])
}

/// Each field's default, and the property that takes the default's place if `sparkConf` has it.
fn defaults(spec: &SparkApplicationSpec) -> [(&'static str, Value, &'static str); 16] {
    let is_dynamic = spec.dynamic_allocation.as_ref().is_some_and(|allocation| allocation.enabled);
    [
        ("/type", json!("Scala"), ""),
        ("/mode", json!("cluster"), ""),
        ("/imagePullPolicy", json!("IfNotPresent"), ""),
        ("/restartPolicy/type", json!("Never"), ""),
        ("/restartPolicy/onFailureRetryInterval", json!(5), ""),
        ("/restartPolicy/onSubmissionFailureRetryInterval", json!(5), ""),
        ("/driver/cores", json!(1), "spark.driver.cores"),
        ("/driver/memory", json!("1g"), "spark.driver.memory"),
        ("/executor/cores", json!(1), "spark.executor.cores"),
        ("/executor/memory", json!("1g"), "spark.executor.memory"),
        ("/executor/instances", if is_dynamic { Value::Null } else { json!(1) }, "spark.executor.instances"),
        ("/executor/deleteOnTermination", json!(true), "spark.kubernetes.executor.deleteOnTermination"),
        ("/dynamicAllocation/shuffleTrackingEnabled", json!(true), ""),
        ("/monitoring/prometheus/port", json!(8090), ""),
        ("/monitoring/prometheus/portName", json!("jmx-exporter"), ""),
        ("/sparkUIOptions/serviceType", json!("ClusterIP"), ""),
    ]
}

/// Strips from `value`, the value of `field`, all that says nothing.
fn normalise(value: &mut Value, field: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(item, "")),
        Value::Object(_) if USERS_MAPS.contains(&field) => {}
        Value::Object(fields) => fields.retain(|name, value| {
            if QUANTITIES.contains(&name.as_str()) || QUANTITY_MAPS.contains(&field) {
                respell_quantity(value);
            }
            normalise(value, name);
            !says_nothing(name, value)
        }),
        _ => {}
    }
}

fn respell_quantity(value: &mut Value) {
    let written = value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string));
    if let Some(quantity) = written.and_then(|written| written.parse::<Quantity>().ok()) {
        *value = format!("{}m", quantity.millis()).into();
    }
}

fn says_nothing(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        _ if MEANINGFUL_WHEN_EMPTY.contains(&field) => false,
        _ if ZERO_BY_DEFAULT.contains(&field) => value == false || value == 0 || value == "0m",
        Value::String(text) => text.is_empty() || (field == "protocol" && text == "TCP"),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
