//! The fields that Spark has no property for. Kubeflow's webhook applies them last, so they win.

use std::collections::BTreeMap;
use std::ops::Deref;

use oarlock_core::object::text;
use serde_json::{Value, json};

use super::conf::Fault;
use super::draft::{Draft, array};
use super::job::Job;
use super::names::config_map_volume;
use super::{given, monitoring, volumes};
use crate::spec::{Embedded, RoleSpec};

pub fn apply(job: &mut Job, draft: &mut Draft) {
    let (spec, fields) = (job.app.spec, draft.role.of(job.app.spec));
    extend(draft.container_mut(), "env", &fields.env);
    extend(draft.container_mut(), "envFrom", &fields.env_from);
    let conf_folders = [
        (&spec.hadoop_config_map, "hadoop-configmap-volume", "/etc/hadoop/conf", "HADOOP_CONF_DIR"),
        (&spec.spark_config_map, "spark-configmap-volume", "/etc/spark/conf", "SPARK_CONF_DIR"),
    ];
    for (config_map, volume, folder, variable) in conf_folders {
        if let Some(config_map) = given(config_map) {
            mount_config_map(draft, config_map, volume, folder);
            draft.env(variable, folder);
        }
    }
    for config_map in &fields.config_maps {
        mount_config_map(draft, &config_map.name, &config_map_volume(&config_map.name), &config_map.path);
    }
    volumes::add_mounts(job, draft, false);
    for port in &fields.ports {
        draft.append("ports", json!(port));
    }
    monitoring::expose(job, draft);
    add_containers(job, draft, "initContainers", "initContainers", &fields.init_containers);
    add_containers(job, draft, "sidecars", "containers", &fields.sidecars);
    volumes::add_mounted(job, draft);
    add_gpu(job, draft);
    replace(draft.container_mut(), "securityContext", &fields.security_context);
    replace(draft.container_mut(), "lifecycle", &fields.lifecycle);
    pod_fields(fields, draft.spec());
}

fn pod_fields(fields: &RoleSpec, spec: &mut Value) {
    extend(spec, "tolerations", &fields.tolerations);
    extend(spec, "hostAliases", &fields.host_aliases);
    replace(spec, "affinity", &fields.affinity);
    replace(spec, "dnsConfig", &fields.dns_config);
    replace(spec, "securityContext", &fields.pod_security_context);
    for (key, value) in &fields.node_selector {
        spec["nodeSelector"][key] = value.as_str().into();
    }
    if let Some(scheduler) = given(&fields.scheduler_name) {
        spec["schedulerName"] = scheduler.into();
    }
    if let (Some(class), Some(spec)) = (given(&fields.priority_class_name), spec.as_object_mut()) {
        // Admission fills these in from the class, and refuses a pod that states others.
        spec.retain(|field, _| field != "priority" && field != "preemptionPolicy");
        spec.insert("priorityClassName".into(), class.into());
    }
    if let Some(seconds) = fields.termination_grace_period_seconds {
        spec["terminationGracePeriodSeconds"] = seconds.into();
    }
    if fields.host_network == Some(true) {
        spec["hostNetwork"] = true.into();
        spec["dnsPolicy"] = "ClusterFirstWithHostNet".into();
    }
    if fields.share_process_namespace == Some(true) {
        spec["shareProcessNamespace"] = true.into();
    }
}

pub fn mount_config_map(draft: &mut Draft, config_map: &str, volume: &str, folder: &str) {
    draft.mount(
        json!({"name": volume, "configMap": {"name": config_map}}),
        json!({"mountPath": folder, "readOnly": true}),
    );
}

fn add_containers<T>(job: &mut Job, draft: &mut Draft, field: &str, list: &str, containers: &[Embedded<T>]) {
    if containers.is_empty() {
        return;
    }
    let identity = |container: &Value| (text(&container["name"]).to_owned(), container["image"].clone());
    let mut images: BTreeMap<_, _> = draft.all_containers().map(identity).collect();
    for (index, container) in containers.iter().enumerate() {
        let (name, image) = identity(container);
        let field = draft.role.field(field).index(index).key("name");
        let fault = |why| Fault::new(why, "give each container of the pod a name of its own");
        match images.insert(name.clone(), image) {
            None => array(&mut draft.spec()[list]).push(Value::clone(container)),
            Some(other) if other == container["image"] => {
                job.problems.push(fault("the pod has already, so this container is left out").warning(field, &name));
            }
            Some(_) => job.problems.push(fault("another container has").error(field, &name)),
        }
    }
}

fn add_gpu(job: &mut Job, draft: &mut Draft) {
    let Some(gpu) = &draft.role.of(job.app.spec).gpu else { return };
    if !gpu.name.is_empty() && gpu.quantity > 0 {
        draft.container_mut()["resources"]["limits"][&gpu.name] = gpu.quantity.to_string().into();
    } else if gpu.quantity != 0 {
        let message = format!("asks for {} of {:?}, which has no effect", gpu.quantity, gpu.name);
        job.warn(draft.role.field("gpu"), message, "give a name such as \"nvidia.com/gpu\" and a quantity above 0");
    }
}

fn extend<T>(object: &mut Value, list: &str, items: &[Embedded<T>]) {
    if !items.is_empty() {
        array(&mut object[list]).extend(items.iter().map(Deref::deref).cloned());
    }
}

fn replace<T>(object: &mut Value, field: &str, value: &Option<Embedded<T>>) {
    if let Some(value) = value {
        object[field] = Value::clone(value);
    }
}
