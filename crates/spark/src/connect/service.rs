//! The Service that clients connect to.
//!
//! It is patched, never made anew, so that an edit keeps its cluster IP and its load balancer's address.

use oarlock_core::object::{MANAGED_LABEL, text};
use oarlock_core::{Manifest, Meta, Object, kind, patch};
use serde_json::{Map, Value, json};

use super::conf::{self, BLOCK_MANAGER_PORT, CONNECT_PORT, DRIVER_PORT, UI_PORT};
use super::{SparkConnect, server, support};
use crate::labels::SPARK_VERSION;
use crate::spec::StringMap;

/// What was last asked of the Service. Without it, a patch could not tell a field that the user has removed from
/// one that another controller has added.
const APPLIED: &str = "oarlock.dev/applied";

pub(super) fn name(connect: &Object<SparkConnect>) -> String {
    match text(&connect.record.spec.server.service["metadata"]["name"]) {
        "" => server::pod_name(&connect.meta),
        name => name.to_owned(),
    }
}

/// The part of the Service that follows the spec.
fn wanted(connect: &Object<SparkConnect>, conf: &StringMap) -> Value {
    let given = &*connect.record.spec.server.service;
    let mut service = json!({"metadata": {}, "spec": given["spec"]});
    for field in ["labels", "annotations", "finalizers"] {
        if let Some(value) = given["metadata"].get(field) {
            service["metadata"][field] = value.clone();
        }
    }
    let port = |name, port, target, protocol| json!({"name": name, "port": port, "targetPort": target, "protocol": "TCP", "appProtocol": protocol});
    let own = json!({
        "metadata": {"labels": support::labels(&connect.meta)},
        "spec": {
            "selector": server::selector(&connect.meta),
            "ports": [
                port("driver-rpc", DRIVER_PORT, DRIVER_PORT, "tcp"),
                port("blockmanager", BLOCK_MANAGER_PORT, BLOCK_MANAGER_PORT, "tcp"),
                port("web-ui", UI_PORT, conf::ui_port(conf), "http"),
                port("spark-connect-server", CONNECT_PORT, conf::connect_port(conf), "grpc"),
            ],
        },
    });
    patch::apply(&mut service, &own);
    service
}

pub(super) fn manifest(connect: &Object<SparkConnect>, conf: &StringMap, run: u64) -> Manifest {
    let mut service = wanted(connect, conf);
    let mut metadata = support::metadata(&connect.meta, &name(connect), run);
    metadata["annotations"][APPLIED] = service.to_string().into();
    patch::apply(&mut service["metadata"], &metadata);
    Manifest::new(kind::SERVICE, service)
}

/// The merge patch that brings `service` up to date, unless it is.
pub(super) fn update(connect: &Object<SparkConnect>, conf: &StringMap, service: &Meta) -> Option<Value> {
    let wanted = wanted(connect, conf);
    let applied = service.annotation(APPLIED).and_then(|applied| serde_json::from_str(applied).ok());
    if applied.as_ref() == Some(&wanted) && service.label(MANAGED_LABEL).is_some() {
        return None;
    }
    // Kubeflow's operator selects by Spark's version too, which would shut out the server after an upgrade.
    let applied = applied.unwrap_or_else(|| json!({"spec": {"selector": {SPARK_VERSION: ""}}}));
    let mut changes = difference(&applied, &wanted);
    let own = json!({"metadata": {"labels": {MANAGED_LABEL: "true"}, "annotations": {APPLIED: wanted.to_string()}}});
    patch::apply(&mut changes, &own);
    Some(changes)
}

/// The merge patch from `old` to `new`. A map that is gone loses only the entries that `old` had.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(_) | Value::Null) = (old, new) else { return new.clone() };
    let names = old_fields.keys().chain(new.as_object().into_iter().flat_map(Map::keys));
    names.filter(|name| old[name] != new[name]).map(|name| (name, difference(&old[name], &new[name]))).collect()
}
