//! A pod in the making.

use std::collections::BTreeMap;

use oarlock_core::object::{items, text};
use serde_json::{Value, json};

use super::conf::{Fault, quoted};
use super::job::Job;
use super::role::Role;
use crate::spec::pod_shape;

#[derive(Clone, Debug)]
pub struct Draft {
    pub role: Role,
    /// Has the shape of a pod, so that indexing into it can't panic.
    pub pod: Value,
    /// The place of Spark's container in `spec.containers`.
    spark: usize,
}

impl Draft {
    /// The role's template over the operator's defaults, with Spark's container last, where Spark puts it.
    pub fn start(job: &mut Job, role: Role) -> Self {
        let mut pod = template(job, role);
        if let Some(defaults) = role.in_layer(&job.settings.policy.defaults) {
            let own = std::mem::replace(&mut pod, Value::clone(defaults));
            merge(&mut pod, own, "");
        }
        let containers = array(&mut pod["spec"]["containers"]);
        let at = containers.iter().position(|container| container["name"] == role.container()).unwrap_or_default();
        containers[at..].rotate_left(1);
        let spark = containers.len() - 1;
        pod["spec"]["restartPolicy"] = "Never".into();
        Self { role, pod, spark }
    }

    pub fn spec(&mut self) -> &mut Value {
        &mut self.pod["spec"]
    }

    pub fn container(&self) -> &Value {
        &self.pod["spec"]["containers"][self.spark]
    }

    pub fn container_mut(&mut self) -> &mut Value {
        &mut self.pod["spec"]["containers"][self.spark]
    }

    /// Init containers too.
    pub fn all_containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.pod["spec"]["initContainers"]).iter().chain(items(&self.pod["spec"]["containers"]))
    }

    pub fn label(&mut self, key: &str, value: impl Into<Value>) {
        self.pod["metadata"]["labels"][key] = value.into();
    }

    pub fn annotate(&mut self, key: &str, value: impl Into<Value>) {
        self.pod["metadata"]["annotations"][key] = value.into();
    }

    /// Appends to a list of Spark's container.
    pub fn append(&mut self, list: &str, item: Value) {
        array(&mut self.container_mut()[list]).push(item);
    }

    pub fn env(&mut self, name: &str, value: &str) {
        self.append("env", json!({"name": name, "value": value}));
    }

    pub fn add_volume(&mut self, volume: Value) {
        array(&mut self.spec()["volumes"]).push(volume);
    }

    /// Adds a volume, and mounts it in Spark's container.
    pub fn mount(&mut self, volume: Value, mut mount: Value) {
        mount["name"] = volume["name"].clone();
        self.append("volumeMounts", mount);
        self.add_volume(volume);
    }

    /// Applies the operator's enforced template, and leaves one volume of each name: the last.
    pub fn enforce(&mut self, job: &Job) {
        if let Some(enforced) = self.role.in_layer(&job.settings.policy.enforced) {
            merge(&mut self.pod, Value::clone(enforced), "");
        }
        if let Some(Value::Array(volumes)) = self.spec().get_mut("volumes") {
            let name = |volume: &Value| text(&volume["name"]).to_owned();
            let last: BTreeMap<_, _> = volumes.iter().enumerate().map(|(at, volume)| (name(volume), at)).collect();
            let mut places = 0..;
            volumes.retain(|volume| last.get(text(&volume["name"])).copied() == places.next());
        }
    }
}

/// The list at `slot`, which is made if there is none.
pub fn array(slot: &mut Value) -> &mut Vec<Value> {
    match slot {
        Value::Array(items) => items,
        other => {
            *other = Value::Array(Vec::new());
            array(other)
        }
    }
}

pub fn field_ref(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}})
}

/// The user's template, with a container that has Spark's name.
fn template(job: &mut Job, role: Role) -> Value {
    let bare = || json!({"name": role.container()});
    let mut pod = json!({});
    if let Some(template) = &role.of(job.app.spec).template {
        let problems = pod_shape::problems(template, &role.field("template"));
        if !problems.iter().any(|problem| problem.is_error()) {
            pod = Value::clone(template);
        }
        job.problems.extend(problems);
    }
    if pod["spec"]["restartPolicy"].as_str().is_some_and(|policy| policy != "Never") {
        let fault = Fault::new("has no effect, since Spark's pods never restart", "use spec.restartPolicy");
        job.problems
            .push(fault.warning(role.field("template.spec.restartPolicy"), text(&pod["spec"]["restartPolicy"])));
    }
    let containers = array(&mut pod["spec"]["containers"]);
    if containers.is_empty() {
        containers.push(bare());
    }
    let at = containers.iter().position(|container| container["name"] == role.container()).unwrap_or_default();
    let (container, field) = (&mut containers[at], role.field("template.spec.containers").index(at));
    if container["name"].as_str().is_some_and(|name| name != role.container()) {
        let message =
            format!("is {}, but Spark runs in this container, so it is renamed", quoted(text(&container["name"])));
        job.warn(field.key("name"), message, format!("name Spark's container {:?}", role.container()));
    }
    container["name"] = role.container().into();

    let overwritten = [
        ("/image", "spec.image".to_owned()),
        ("/imagePullPolicy", "spec.imagePullPolicy".to_owned()),
        ("/resources/requests/cpu", format!("spec.{role}.coreRequest")),
        ("/resources/requests/memory", format!("spec.{role}.memory")),
        ("/resources/limits/memory", format!("spec.{role}.memoryLimit")),
    ];
    for (pointer, instead) in overwritten {
        if container.pointer(pointer).is_some_and(|value| value != "") {
            let field = pointer.split('/').skip(1).fold(field.clone(), |field, key| field.key(key));
            job.warn(field, "has no effect, since Spark overwrites it", format!("use {instead}"));
        }
    }
    pod
}

/// Lays `over` on `base`, the value of `field`. Maps merge, a pod's usual lists grow, and all else is replaced.
pub fn merge(base: &mut Value, over: Value, field: &str) {
    match (base, over, field) {
        (Value::Object(base), Value::Object(over), _) => {
            for (field, value) in over {
                merge(base.entry(&field).or_insert(Value::Null), value, &field);
            }
        }
        (Value::Array(base), Value::Array(over), "containers" | "initContainers") => {
            // Only the operator's side is searched, or only its side searches, so this is linear in the user's input.
            let known = base.len();
            for container in over {
                match base[..known].iter_mut().find(|other| other["name"] == container["name"]) {
                    Some(other) => merge(other, container, ""),
                    None => base.push(container),
                }
            }
        }
        (Value::Array(base), Value::Array(over), "volumeMounts") => {
            base.retain(|mount| over.iter().all(|other| other["mountPath"] != mount["mountPath"]));
            base.extend(over);
        }
        (
            Value::Array(base),
            Value::Array(over),
            "env" | "envFrom" | "volumes" | "tolerations" | "hostAliases" | "imagePullSecrets",
        ) => base.extend(over),
        (base, over, _) => *base = over,
    }
}
