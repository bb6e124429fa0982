//! What the server's objects have in common, and the ConfigMap with the executors' template.

use oarlock_core::object::MANAGED_LABEL;
use oarlock_core::{Manifest, Meta, kind};
use serde_json::{Value, json};

use super::{KIND, NAME_LABEL};
use crate::labels::{CREATED_BY, RUN_ANNOTATION};

pub(super) const TEMPLATE_FILE: &str = "executor-pod-template.yaml";

/// Of the ConfigMap and the Service.
pub(super) fn labels(connect: &Meta) -> Value {
    json!({CREATED_BY: "true", NAME_LABEL: &*connect.key.name, MANAGED_LABEL: "true"})
}

pub(super) fn metadata(connect: &Meta, name: &str, run: u64) -> Value {
    json!({
        "name": name,
        "namespace": &*connect.key.namespace,
        "annotations": {RUN_ANNOTATION: run.to_string()},
        "ownerReferences": [connect.controller_reference(KIND)],
    })
}

/// The number of the server that an object was made for. What Kubeflow's operator made counts as the first.
pub(super) fn run_of(object: &Meta) -> u64 {
    object.annotation(RUN_ANNOTATION).and_then(|run| run.parse().ok()).unwrap_or(0)
}

pub(super) fn config_map_name(connect: &Meta) -> String {
    format!("{}-conf", connect.key.name)
}

pub(super) fn config_map(connect: &Meta, template: &Value, run: u64) -> Manifest {
    let mut metadata = metadata(connect, &config_map_name(connect), run);
    metadata["labels"] = labels(connect);
    Manifest::new(kind::CONFIG_MAP, json!({"metadata": metadata, "data": {TEMPLATE_FILE: format!("{template:#}\n")}}))
}

/// The merge patch that turns `existing` into `wanted`, unless it is that or something newer.
pub(super) fn update_config_map(existing: &Meta, wanted: &Manifest, run: u64) -> Option<Value> {
    let Manifest { body, .. } = wanted;
    let (labels, annotations) = (&body["metadata"]["labels"], &body["metadata"]["annotations"]);
    let is_outdated = run_of(existing) < run || existing.label(MANAGED_LABEL).is_none();
    is_outdated.then(|| json!({"metadata": {"labels": labels, "annotations": annotations}, "data": body["data"]}))
}
