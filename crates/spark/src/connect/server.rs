//! The server's pod, and the template of its executors.

use oarlock_core::{Manifest, Meta, Object, kind, patch};
use serde_json::{Value, json};

use super::conf::{self, TEMPLATE_PATH};
use super::spec::{container_index, container_name};
use super::support::{self, TEMPLATE_FILE};
use super::{NAME_LABEL, SparkConnect, service};
use crate::labels::{DRIVER_CONTAINER, EXECUTOR_CONTAINER, LAUNCHED_BY, ROLE, SPARK_VERSION};
use crate::settings::{PartialPod, Settings};
use crate::spec::StringMap;
use crate::submit::draft::{array, field_ref, merge};

/// The user's properties arrive as arguments, so the shell reads none of them. `start-connect-server.sh` would run
/// the same class, but behind a shell that keeps SIGTERM from it.
const START: &str = r#"server=$POD_IP api=$KUBERNETES_SERVICE_HOST
[[ $server == *:* ]] && server=[$server]
[[ $api == *:* ]] && api=[$api]
exec "$SPARK_HOME/bin/spark-submit" --master "k8s://https://$api:$KUBERNETES_SERVICE_PORT" \
  --class org.apache.spark.sql.connect.service.SparkConnectServer --name 'Spark Connect server' \
  "$@" --conf "spark.driver.host=$server" spark-internal
"#;

const TEMPLATE_VOLUME: &str = "spark-conf";

pub(super) fn pod_name(connect: &Meta) -> String {
    format!("{}-server", connect.key.name)
}

/// The labels by which the Service finds the server.
pub(super) fn selector(connect: &Meta) -> Value {
    json!({LAUNCHED_BY: "true", NAME_LABEL: &*connect.key.name, ROLE: "connect-server"})
}

/// Changes when the server must be replaced. Of the Service only the name counts, as the rest is patched in place.
pub(super) fn fingerprint(connect: &Object<SparkConnect>) -> String {
    let mut spec = json!(connect.record.spec);
    spec["server"]["service"] = service::name(connect).into();
    let tracks_shuffles = spec.pointer_mut("/dynamicAllocation/shuffleTrackingEnabled");
    tracks_shuffles.filter(|tracks| **tracks == true).map(Value::take);
    crate::fingerprint::of_json(spec)
}

/// A template between the operator's defaults and what it enforces. `complete` gets the pod and the place of Spark's
/// container in it.
fn layered(
    template: &Value,
    usual_name: &str,
    [defaults, enforced]: [&Option<PartialPod>; 2],
    complete: impl FnOnce(&mut Value, usize),
) -> Value {
    let mut own = if template.is_null() { json!({}) } else { template.clone() };
    let containers = array(&mut own["spec"]["containers"]);
    if containers.is_empty() {
        containers.push(json!({}));
    }
    // The operator-wide settings know Spark's container by its usual name alone.
    containers[container_index(template, usual_name)]["name"] = usual_name.into();
    let mut pod = defaults.as_deref().cloned().unwrap_or_default();
    merge(&mut pod, own, "");
    let at = container_index(&pod, usual_name);
    complete(&mut pod, at);
    if let Some(enforced) = enforced {
        merge(&mut pod, Value::clone(enforced), "");
    }
    pod["spec"]["containers"][at]["name"] = container_name(template, usual_name).into();
    pod
}

pub(super) fn executor_template(connect: &Object<SparkConnect>, settings: &Settings) -> Value {
    let layers = [&settings.policy.defaults.executor_template, &settings.policy.enforced.executor_template];
    layered(&connect.record.spec.executor.template, EXECUTOR_CONTAINER, layers, |pod, _| {
        patch::apply(pod, &json!({"apiVersion": "v1", "kind": "Pod"}));
    })
}

pub(super) fn pod(connect: &Object<SparkConnect>, conf: &StringMap, settings: &Settings, run: u64) -> Manifest {
    let (meta, spec) = (&connect.meta, &connect.record.spec);
    let layers = [&settings.policy.defaults.driver_template, &settings.policy.enforced.driver_template];
    let mut pod = layered(&spec.server.template, DRIVER_CONTAINER, layers, |pod, at| {
        start_server(&mut pod["spec"]["containers"][at], spec.server_image(), conf);
        let volume = json!({"name": TEMPLATE_VOLUME, "configMap": {"name": support::config_map_name(meta)}});
        array(&mut pod["spec"]["volumes"]).push(volume);
    });
    let mut metadata = support::metadata(meta, &pod_name(meta), run);
    metadata["labels"] = selector(meta);
    metadata["labels"][SPARK_VERSION] = spec.spark_version.as_str().into();
    patch::apply(&mut pod["metadata"], &metadata);
    Manifest::new(kind::POD, pod)
}

fn start_server(container: &mut Value, image: &str, conf: &StringMap) {
    container["image"] = image.into();
    container["command"] = json!(["bash", "-c", START, "start-server"]);
    container["args"] = conf.iter().flat_map(|(key, value)| ["--conf".to_owned(), format!("{key}={value}")]).collect();
    array(&mut container["env"]).push(field_ref("POD_IP", "status.podIP"));
    let mount =
        json!({"name": TEMPLATE_VOLUME, "subPath": TEMPLATE_FILE, "mountPath": TEMPLATE_PATH, "readOnly": true});
    array(&mut container["volumeMounts"]).push(mount);
    if container.get("readinessProbe").is_none() && conf::listens_on_pod_address(conf) {
        container["readinessProbe"] = json!({"tcpSocket": {"port": conf::connect_port(conf)}, "periodSeconds": 2});
    }
}
