//! What a user asks for. A field that is left out is `None` or empty here, so no default is ever stored.

mod validate;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration, Volume, VolumeMount,
};
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use oarlock_core::names;
use oarlock_core::schema::Embedded;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::validate::validate;

const WORKER_LIMIT: u32 = 256;

/// The cluster's size, images and placement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The tag of the official images. A client's major and minor version must match. Default: 0.29.0.
    pub version: Option<String>,
    /// How many engine pods share each graph. Default: 2.
    #[schemars(range(min = 1, max = WORKER_LIMIT))]
    pub workers: Option<u32>,
    /// The engines to offer. The analytical one loads the graphs, so it always runs.
    pub engines: Vec<Engine>,
    /// One image for all containers, in place of the official ones.
    pub image: Option<String>,
    /// Where a mirror keeps the official images: what comes before `/coordinator:VERSION`.
    pub repository: Option<String>,
    /// For all containers.
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// For all pods.
    pub image_pull_secrets: Vec<Embedded<LocalObjectReference>>,
    /// For all pods. Default: user 1001, as the `restricted` Pod Security level allows.
    pub security_context: Option<Embedded<PodSecurityContext>>,
    /// Of the coordinator's Service. Whoever reaches it can run code in the cluster. Default: ClusterIP.
    #[schemars(extend("enum" = ["ClusterIP", "NodePort", "LoadBalancer"]))]
    pub service_type: Option<String>,
    /// Who may reach the ports for clients, as in a NetworkPolicy's `from`. Default: whoever can route to them.
    pub clients: Vec<Embedded<NetworkPolicyPeer>>,
    /// For the engine pods.
    pub volumes: Vec<Embedded<Volume>>,
    /// For the engines' containers. A data file must be at the same path in each pod.
    pub volume_mounts: Vec<Embedded<VolumeMount>>,
    /// Default: info.
    #[schemars(extend("enum" = ["info", "debug"]))]
    pub log_level: Option<String>,
    /// The engine pods wait in this queue, as one gang.
    pub queue: Option<String>,
    /// For all pods, and for the gang.
    pub priority_class_name: Option<String>,
    /// The coordinator's pod. Its placement also applies to etcd and the frontend.
    pub coordinator: Role,
    /// The engine pods, and the analytical engine's container in them.
    pub engine: Role,
    /// The store that holds the graphs, in each engine pod.
    pub vineyard: Vineyard,
    /// The interactive engine's container in each engine pod.
    pub executor: Container,
    /// The interactive engine's server for Gremlin and Cypher.
    pub frontend: Container,
    /// The learning engine's container in each engine pod.
    pub learning: Container,
    /// The store for vineyard's metadata.
    pub etcd: Container,
    /// Removes every pod, and keeps the address.
    pub suspend: bool,
    /// Takes over the Helm release of this name: stops its coordinator and engines, and keeps its Service.
    pub adopt_helm_release: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Engine {
    Analytical,
    Interactive,
    Learning,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    /// In place of `spec.image`.
    pub image: Option<String>,
    /// In place of the small default requests.
    pub resources: Option<Embedded<ResourceRequirements>>,
    /// More variables.
    pub env: Vec<Embedded<EnvVar>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    #[serde(flatten)]
    pub container: Container,
    /// Labels that the node must have.
    pub node_selector: BTreeMap<String, String>,
    /// As in a pod.
    pub tolerations: Vec<Embedded<Toleration>>,
    /// As in a pod.
    pub affinity: Option<Embedded<Affinity>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Vineyard {
    #[serde(flatten)]
    pub container: Container,
    /// The most graph data in each engine pod. Default: 512Mi.
    pub size: Option<Embedded<Quantity>>,
}

impl Vineyard {
    /// In bytes.
    pub fn size(&self) -> Option<u64> {
        let text = match self.size.as_deref() {
            None => "512Mi".to_owned(),
            Some(Value::String(text)) => text.clone(),
            Some(number) => number.to_string(),
        };
        (text.parse::<oarlock_core::Quantity>().ok()?.millis() / 1000).try_into().ok()
    }
}

impl ClusterSpec {
    pub fn workers(&self) -> u32 {
        self.workers.unwrap_or(2)
    }

    pub fn offers(&self, engine: Engine) -> bool {
        self.engines.contains(&engine)
    }

    /// Identifies what the pods are made from. Blanks are left out, so a field that a later release adds changes
    /// nothing for a cluster that does not use it.
    pub fn fingerprint(&self) -> String {
        let pods = Self { service_type: None, clients: Vec::new(), adopt_helm_release: false, ..self.clone() };
        let mut settings = Vec::new();
        list_settings(&serde_json::json!(pods), "", &mut settings);
        settings.sort();
        names::digest(&settings.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

fn list_settings(value: &Value, path: &str, settings: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| list_settings(field, &format!("{path}/{name}"), settings));
        }
        Value::Array(items) if items.is_empty() => {}
        Value::Null => {}
        Value::Bool(false) if !path.starts_with("/securityContext") => {}
        _ => settings.push(format!("{path}={value}")),
    }
}
