//! What the schema can't refuse.

use oarlock_core::names::{is_dns_1035_label, is_dns_subdomain, is_label_value, is_qualified_name};
use oarlock_core::object::text;
use oarlock_core::{FieldPath, Object, Problem};

use super::{ClusterSpec, Engine, WORKER_LIMIT};
use crate::layout::{MOUNTS, SOCKET_FOLDER};
use crate::{Cluster, NAME_LIMIT};

pub fn validate(cluster: &Object<Cluster>) -> Vec<Problem> {
    let (name, spec) = (&*cluster.meta.key.name, &cluster.record.spec);
    let mut problems = Vec::new();
    let mut refuse = |field: &str, message: String, hint: &str| problems.push(Problem::error(field, message, hint));
    if name.len() > NAME_LIMIT || !is_dns_1035_label(name) {
        let hint = format!("use at most {NAME_LIMIT} lower-case letters, digits and '-', with a letter first");
        refuse("metadata.name", format!("is {name:?}, which can't be part of a Service's name"), &hint);
    }
    if !(1..=WORKER_LIMIT).contains(&spec.workers()) {
        refuse("spec.workers", format!("is {}", spec.workers()), &format!("use 1 to {WORKER_LIMIT}"));
    }
    if let Some(size) = spec.vineyard.size.as_deref().filter(|_| spec.vineyard.size().is_none_or(|it| it < 64 << 20)) {
        refuse("spec.vineyard.size", format!("is {size}, which is no size of 64Mi or more"), "write one such as 4Gi");
    }
    if let Some(version) = spec.version.as_ref().filter(|version| version.is_empty() || !is_label_value(version)) {
        refuse("spec.version", format!("is {version:?}, which is no image tag"), "write one such as 0.29.0");
    }
    for (field, name) in [("spec.queue", &spec.queue), ("spec.priorityClassName", &spec.priority_class_name)] {
        if let Some(name) = name.as_ref().filter(|name| !is_dns_subdomain(name)) {
            refuse(field, format!("is {name:?}, which no object can be called"), "correct it, or leave it out");
        }
    }
    problems.extend(selector_problems(spec));
    problems.extend(volume_problems(spec));
    problems.extend(idle_fields(spec));
    problems
}

fn selector_problems(spec: &ClusterSpec) -> impl Iterator<Item = Problem> {
    let roles = [("spec.coordinator.nodeSelector", &spec.coordinator), ("spec.engine.nodeSelector", &spec.engine)];
    roles.into_iter().flat_map(|(field, role)| {
        let bad = role.node_selector.iter().filter(|(key, value)| !is_qualified_name(key) || !is_label_value(value));
        bad.map(move |(key, value)| {
            let message = format!("is {value:?}, and no node can have this label");
            Problem::error(FieldPath::from(field).key(key), message, "use letters, digits, '-', '_' and '.'")
        })
    })
}

fn volume_problems(spec: &ClusterSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let names: Vec<_> = spec.volumes.iter().map(|volume| text(&volume["name"])).collect();
    for (index, name) in names.iter().enumerate() {
        if names[..index].contains(name) || MOUNTS.iter().any(|(own, _)| own == name) {
            let field = FieldPath::from("spec.volumes").index(index).key("name");
            problems.push(Problem::error(field, format!("is {name:?}, which is taken"), "use another name"));
        }
    }
    for (index, mount) in spec.volume_mounts.iter().enumerate() {
        let (field, name) = (FieldPath::from("spec.volumeMounts").index(index), text(&mount["name"]));
        if !names.contains(&name) {
            let message = format!("is {name:?}, and no volume has that name");
            problems.push(Problem::error(field.key("name"), message, "add it to spec.volumes"));
        }
        // The official image keeps its graph libraries in /tmp.
        let path = text(&mount["mountPath"]).trim_end_matches('/');
        if ["/tmp", SOCKET_FOLDER].contains(&path) || MOUNTS.iter().any(|(_, own)| *own == path) {
            let message = format!("is {path:?}, which the engine needs");
            problems.push(Problem::error(field.key("mountPath"), message, "mount it elsewhere, such as /data"));
        }
    }
    problems
}

fn idle_fields(spec: &ClusterSpec) -> impl Iterator<Item = Problem> {
    let parts = [
        ("spec.executor", &spec.executor, Engine::Interactive, "interactive"),
        ("spec.frontend", &spec.frontend, Engine::Interactive, "interactive"),
        ("spec.learning", &spec.learning, Engine::Learning, "learning"),
    ];
    let idle = parts.into_iter().filter(|(_, part, engine, _)| **part != Default::default() && !spec.offers(*engine));
    idle.map(|(field, _, _, engine)| {
        Problem::warning(field, "has no effect, since its engine is off", format!("add {engine} to spec.engines"))
    })
}
