//! Pods that a real Spark finishes: the executors, and a driver that the launcher creates.
//!
//! Their fields travel in a pod template. Spark writes over parts of a template, so this module also sets the
//! properties that make Spark write what the fields ask for.

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::object::{items, text};
use serde_json::{Value, json};

use super::conf::{Origin, quoted};
use super::draft::{Draft, array, field_ref};
use super::job::{Job, add_first_owner};
use super::role::Role;
use super::{driver, given, resources, role_fields, size, volumes};
use crate::labels::{APP_ID, EXECUTOR_ID};
use crate::spec::SPARK_APPLICATION;

/// Variables that Spark sets after the template's, but before those of its properties.
const SET_EARLY: [&str; 2] = ["SPARK_USER", "SPARK_APPLICATION_ID"];
const SET_EARLY_ON_EXECUTORS: [&str; 6] = [
    "SPARK_CONF_DIR",
    "SPARK_DRIVER_URL",
    "SPARK_EXECUTOR_CORES",
    "SPARK_EXECUTOR_ID",
    "SPARK_EXECUTOR_MEMORY",
    "SPARK_RESOURCE_PROFILE_ID",
];
/// Variables that Spark sets last of all.
const SET_LAST: [&str; 4] =
    ["SPARK_LOCAL_DIRS", "SPARK_DRIVER_BIND_ADDRESS", "SPARK_EXECUTOR_POD_IP", "SPARK_EXECUTOR_POD_NAME"];

pub fn draft(job: &mut Job, role: Role) -> Draft {
    let mut draft = Draft::start(job, role);
    driver::add_placement(&job.conf, &mut draft, str::to_owned);
    resources::apply(job, &mut draft);
    // Spark would refuse a faulty volume only once the driver runs.
    volumes::described(job, role);
    let template_env = items(&draft.container()["env"]).len();
    volumes::add_mounts(job, &mut draft, true);
    role_fields::apply(job, &mut draft);
    if resources::memory_limit(job, &draft).is_some() && role == Role::Driver {
        let hint = "raise memoryOverhead instead";
        job.warn(role.field("memoryLimit"), "has no effect when the real spark-submit creates the driver", hint);
    }
    draft.enforce(job);
    let_env_win(job, &mut draft, template_env);
    if role == Role::Executor {
        keep_executor_fields(job, &mut draft);
    }
    draft
}

/// The template as a file. It is JSON, which Spark reads as YAML without any doubt over quoting.
pub fn render(job: &mut Job, mut draft: Draft) -> String {
    let_placement_win(job, &draft);
    let mut owner = job.app.meta.controller_reference(SPARK_APPLICATION);
    if let Some(owner) = owner.as_object_mut() {
        // An executor's controller is its driver. To block a deletion can take rights that Spark's account lacks.
        owner.retain(|field, _| field != "blockOwnerDeletion" && (field != "controller" || draft.role == Role::Driver));
    }
    add_first_owner(&mut draft.pod["metadata"], owner);
    draft.pod["metadata"]["annotations"][crate::labels::RUN_ANNOTATION] = job.attempt.number.to_string().into();
    draft.pod["metadata"]["namespace"] = (*job.app.meta.key.namespace).into();
    draft.pod["apiVersion"] = "v1".into();
    draft.pod["kind"] = "Pod".into();
    draft.pod.to_string()
}

fn let_placement_win(job: &mut Job, draft: &Draft) {
    let mut align = |own_key: String, shared_key: Option<String>, value: &Value| {
        let in_force = job.conf.get(&own_key).or_else(|| job.conf.get(&shared_key?));
        if in_force.is_some_and(|in_force| value != in_force) {
            job.conf.set(own_key, text(value), Origin::Operator);
        }
    };
    let (role, pod) = (draft.role, &draft.pod);
    for (prefix, field) in [("label.", "labels"), ("annotation.", "annotations")] {
        for (name, value) in pod["metadata"][field].as_object().into_iter().flatten() {
            align(role.pod_key(prefix) + name, None, value);
        }
    }
    for (name, value) in pod["spec"]["nodeSelector"].as_object().into_iter().flatten() {
        align(role.pod_key("node.selector.") + name, Some(format!("spark.kubernetes.node.selector.{name}")), value);
    }
    align(
        role.pod_key("scheduler.name"),
        Some("spark.kubernetes.scheduler.name".into()),
        &pod["spec"]["schedulerName"],
    );
}

/// Makes the variables from `first_own` on act as if they came after Spark's: they override those, and can use them.
fn let_env_win(job: &mut Job, draft: &mut Draft, first_own: usize) {
    let role = draft.role;
    let own = &items(&draft.container()["env"])[first_own..];
    let used: BTreeSet<_> = own.iter().flat_map(|variable| references(text(&variable["value"]))).collect();
    let declarations: Vec<_> = used.into_iter().filter_map(|name| declaration(job, role, name)).collect();
    let last: BTreeMap<_, _> = own.iter().enumerate().map(|(at, it)| (text(&it["name"]), (at, it))).collect();

    for (name, (at, variable)) in last {
        let key = [role.env_prefix(), name].concat();
        job.conf.remove(&key);
        job.conf.remove(&(role.pod_key("secretKeyRef.") + name));
        let is_early = SET_EARLY.contains(&name) || (role == Role::Executor && SET_EARLY_ON_EXECUTORS.contains(&name));
        if is_early && variable["valueFrom"].is_null() {
            job.conf.set(key, text(&variable["value"]), Origin::Operator);
        } else if (is_early || SET_LAST.contains(&name)) && at < role.of(job.app.spec).env.len() {
            let hint = if is_early { "give it a plain value" } else { "remove it" };
            job.warn(role.field("env").index(at), format!("sets {name}, which Spark overwrites"), hint);
        }
    }
    if !declarations.is_empty() {
        array(&mut draft.container_mut()["env"]).splice(first_own..first_own, declarations);
    }
}

/// The names in each `$(NAME)` of a value.
fn references(value: &str) -> impl Iterator<Item = &str> {
    value.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
}

/// An entry that gives `name` the value that Spark is going to give it. The kubelet expands only earlier variables.
fn declaration(job: &Job, role: Role, name: &str) -> Option<Value> {
    let plain = |value: &str| json!({"name": name, "value": value});
    let label = |label: &str| field_ref(name, &format!("metadata.labels['{label}']"));
    if let Some(reference) = job.conf.get(&(role.pod_key("secretKeyRef.") + name)) {
        return Some(driver::secret_env(name, reference));
    }
    if let Some(value) = job.conf.get(&[role.env_prefix(), name].concat()) {
        return Some(plain(value));
    }
    Some(match (role, name) {
        (_, "SPARK_APPLICATION_ID") => label(APP_ID),
        (_, "SPARK_USER") => plain(given(&job.app.spec.proxy_user).unwrap_or("spark")),
        (_, "SPARK_CONF_DIR") => plain("/opt/spark/conf"),
        (Role::Driver, "SPARK_DRIVER_BIND_ADDRESS") => field_ref(name, "status.podIP"),
        (Role::Executor, "SPARK_EXECUTOR_POD_IP") => field_ref(name, "status.podIP"),
        (Role::Executor, "SPARK_EXECUTOR_POD_NAME") => field_ref(name, "metadata.name"),
        (Role::Executor, "SPARK_EXECUTOR_ID") => label(EXECUTOR_ID),
        (Role::Executor, "SPARK_RESOURCE_PROFILE_ID") => label("spark-exec-resourceprofile-id"),
        (Role::Executor, "SPARK_EXECUTOR_CORES") => plain(job.conf.get("spark.executor.cores")?),
        (Role::Executor, "SPARK_EXECUTOR_MEMORY") => {
            plain(&format!("{}m", size::heap(job.conf.get("spark.executor.memory")?).ok()?))
        }
        _ => return None,
    })
}

fn keep_executor_fields(job: &mut Job, draft: &mut Draft) {
    let role = Role::Executor;
    // Spark looks only at the older of a pod's two fields for its account, and overwrites both if that is empty.
    let in_template = draft.pod["spec"]["serviceAccountName"].as_str().filter(|account| !account.is_empty());
    if let Some(account) = job.conf.get(&role.account_key()).or(in_template).map(Value::from) {
        draft.spec()["serviceAccount"] = account.clone();
        draft.spec()["serviceAccountName"] = account;
    }
    // Spark 4.1 and later overwrite the first with a default of their own, and 4.3 the second.
    if let Some(seconds) = draft.pod["spec"]["terminationGracePeriodSeconds"].as_u64() {
        job.set(role.pod_key("terminationGracePeriodSeconds"), seconds.to_string(), Origin::Operator);
    }
    if draft.container()["securityContext"]["allowPrivilegeEscalation"] == true {
        job.set(role.pod_key("securityContext.allowPrivilegeEscalation"), "true", Origin::Operator);
    }
    if role.of(job.app.spec).lifecycle.is_some() && job.conf.is_true("spark.decommission.enabled") {
        let hint =
            format!("put the work in a script, and name it in {}", quoted("spark.kubernetes.decommission.script"));
        job.warn(role.field("lifecycle"), "has no effect, since Spark replaces it when decommissioning is on", hint);
    }
    // Spark puts its container last, and kubectl picks the first.
    let default_container = "kubectl.kubernetes.io/default-container";
    if !role.of(job.app.spec).sidecars.is_empty() && draft.pod["metadata"]["annotations"][default_container].is_null() {
        draft.annotate(default_container, role.container());
    }
}
