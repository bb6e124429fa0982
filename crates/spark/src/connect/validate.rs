//! What is wrong with a SparkConnect.

use oarlock_core::names::{is_dns_1035_label, is_label_value};
use oarlock_core::object::{items, text};
use oarlock_core::patch;
use oarlock_core::{FieldPath, Object, Problem};
use serde_json::json;

use super::spec::container_index;
use super::{ConnectSpec, NAME_LIMIT, SparkConnect, conf};
use crate::labels::DRIVER_CONTAINER;
use crate::spec::schema::FORBIDDEN_CONF;
use crate::spec::{DynamicAllocation, pod_shape};
use crate::submit::conf::Fault;
use crate::submit::size;

const NAME_RULE: &str = "lower-case letters, digits and '-', with a letter first and no '-' last";

/// Errors and warnings. Without an error, the server's objects can be built.
pub fn validate(connect: &Object<SparkConnect>) -> Vec<Problem> {
    let (name, spec) = (&*connect.meta.key.name, &connect.record.spec);
    let mut problems = Vec::new();
    if name.len() > NAME_LIMIT || !is_dns_1035_label(name) {
        let fault = Fault::new("can't start the name of a Service", format!("use up to {NAME_LIMIT} {NAME_RULE}"));
        problems.push(fault.error("metadata.name", name));
    }
    if spec.spark_version.is_empty() || !is_label_value(&spec.spark_version) {
        let fault = Fault::new("is not a version", "give the image's, such as \"4.0.1\"");
        problems.push(fault.error("spec.sparkVersion", &spec.spark_version));
    } else if matches!(spec.spark_version.trim_start_matches('v').split('.').next(), Some("0" | "1" | "2")) {
        let fault = Fault::new("has no Connect server", "use Spark 3.4 or later");
        problems.push(fault.error("spec.sparkVersion", &spec.spark_version));
    }
    if spec.server_image().is_empty() || spec.executor_image().is_empty() {
        problems.push(Problem::error("spec.image", "is not set", "name an image here, or in both templates"));
    }
    let roles = [
        ("server", &spec.server.memory, &spec.server.template),
        ("executor", &spec.executor.memory, &spec.executor.template),
    ];
    for (role, memory, template) in roles {
        let field = FieldPath::from("spec").key(role);
        if let (false, Err(fault)) = (memory.is_empty(), size::heap(memory)) {
            problems.push(fault.error(field.key("memory"), memory));
        }
        if !template.is_null() {
            problems.extend(pod_shape::problems(template, &field.key("template")));
        }
    }
    problems.extend(spec.dynamic_allocation.iter().filter(|allocation| allocation.enabled).filter_map(executor_counts));
    properties(connect, &mut problems);
    server(spec, &connect.meta.key.namespace, &mut problems);
    problems
}

fn executor_counts(allocation: &DynamicAllocation) -> Option<Problem> {
    let rising = [
        ("minExecutors", allocation.min_executors),
        ("initialExecutors", allocation.initial_executors),
        ("maxExecutors", allocation.max_executors),
    ];
    let counts: Vec<_> = rising.into_iter().filter_map(|(name, count)| Some((name, count?))).collect();
    let field = |name| FieldPath::from("spec.dynamicAllocation").key(name);
    if let Some((name, count)) = counts.iter().find(|(_, count)| *count < 0) {
        return Some(Problem::error(field(name), format!("is {count}, which is negative"), "use 0 or more"));
    }
    let [(name, count), (next, limit)] = counts.array_windows().find(|[(_, low), (_, high)]| low > high)?;
    Some(Problem::error(field(name), format!("is {count}, which is above {next}"), format!("use {limit} or less")))
}

fn properties(connect: &Object<SparkConnect>, problems: &mut Vec<Problem>) {
    let spec = &connect.record.spec;
    let fixed = conf::fixed(connect);
    for (key, value) in &spec.spark_conf {
        let field = FieldPath::from("spec.sparkConf").key(key);
        let is_overruled = key == "spark.driver.host" || fixed.iter().any(|(fixed, own)| fixed == key && own != value);
        if let Some((_, fix)) = FORBIDDEN_CONF.iter().find(|(forbidden, _)| forbidden == key) {
            problems.push(Problem::error(field, "is not allowed", *fix));
        } else if is_overruled && key == "spark.kubernetes.namespace" {
            problems.push(Fault::new("is not allowed in another namespace", "remove it").error(field, value));
        } else if is_overruled {
            problems.push(Fault::new("has no effect, since the operator sets it", "remove it").warning(field, value));
        }
    }
    for (map, entries) in [("spec.sparkConf", &spec.spark_conf), ("spec.hadoopConf", &spec.hadoop_conf)] {
        for (key, value) in entries {
            // Values stay out of these messages: they may be credentials.
            let field = FieldPath::from(map).key(key);
            if key.is_empty() || key.contains(['=', '\0']) {
                problems.push(Problem::error(field, "is not a property's name", "put the value after `: `"));
            } else if value.contains('\0') {
                problems.push(Problem::error(field, "holds a NUL, as no argument can", "remove it"));
            } else if let Some(name) = shell_variable(value) {
                let hint = format!("write $({name}) for the value of that environment variable");
                problems.push(Problem::warning(field, format!("holds ${{{name}}}, which no shell expands"), hint));
            }
        }
    }
}

/// Kubeflow's operator passes properties through a shell, and some manifests count on that.
fn shell_variable(value: &str) -> Option<&str> {
    let is_variable = |name: &&str| {
        (1..=64).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)).find(is_variable)
}

fn server(spec: &ConnectSpec, namespace: &str, problems: &mut Vec<Problem>) {
    let (template, service) = (&spec.server.template, &spec.server.service);
    let at = container_index(template, DRIVER_CONTAINER);
    for part in
        ["command", "args"].into_iter().filter(|part| !items(&template["spec"]["containers"][at][part]).is_empty())
    {
        let field = FieldPath::from("spec.server.template.spec.containers").index(at).key(part);
        problems.push(Problem::warning(field, "has no effect, since the operator starts the server", "remove it"));
    }
    let field = |path: &str| FieldPath::from(&*format!("spec.server.service.{path}"));
    let (name, home) = (text(&service["metadata"]["name"]), text(&service["metadata"]["namespace"]));
    if !name.is_empty() && !is_dns_1035_label(name) {
        let fault = Fault::new("can't name a Service", format!("use up to 63 {NAME_RULE}"));
        problems.push(fault.error(field("metadata.name"), name));
    }
    if !home.is_empty() && home != namespace {
        let fault = Fault::new("has no effect, since the Service stays with its server", "remove it");
        problems.push(fault.warning(field("metadata.namespace"), home));
    }
    let mut idle = oarlock_core::json::encode(&**service);
    let used = json!({"name": null, "namespace": null, "labels": null, "annotations": null, "finalizers": null});
    patch::apply(&mut idle, &json!({"metadata": used}));
    let mut idle_fields: Vec<_> =
        idle["metadata"].as_object().into_iter().flatten().map(|(name, _)| format!("metadata.{name}")).collect();
    for (name, usual) in [("apiVersion", "v1"), ("kind", "Service"), ("status", "")] {
        idle_fields.extend(idle.get(name).filter(|value| *value != usual).map(|_| name.to_owned()));
    }
    for name in idle_fields {
        problems.push(Problem::warning(field(&name), "has no effect, since it is not the user's to set", "remove it"));
    }
    if !items(&service["spec"]["ports"]).is_empty() {
        let hint = "remove it, and make a Service of your own for other ports";
        problems.push(Problem::warning(
            field("spec.ports"),
            "has no effect, since the server's four ports are fixed",
            hint,
        ));
    }
}
