//! The fields of the driver and of the executors.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvFromSource, EnvVar, HostAlias, Lifecycle, PodDNSConfig, PodSecurityContext,
    SecurityContext, Toleration, VolumeMount,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::requiring;
use super::{Embedded, PodTemplate, StringMap};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct Driver {
    #[serde(flatten)]
    pub pod: RoleSpec,
    /// The pod's name. By default, the application's with "-driver" added.
    pub pod_name: Option<String>,
    /// The URL at which the driver reaches the API server.
    pub kubernetes_master: Option<String>,
    /// Annotations of the headless Service through which executors reach the driver.
    pub service_annotations: StringMap,
    /// Labels of that Service.
    pub service_labels: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct Executor {
    #[serde(flatten)]
    pub pod: RoleSpec,
    /// How many executors to start. 1 by default, unless allocation is dynamic.
    #[schemars(range(min = 1))]
    pub instances: Option<i32>,
    /// Whether the driver deletes the pods of executors that have ended. True by default.
    pub delete_on_termination: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleSpec {
    /// The pod to start from. The other fields apply on top of it. Spark runs in the container named
    /// spark-kubernetes-driver or spark-kubernetes-executor.
    pub template: Option<Embedded<PodTemplate>>,
    /// The cores that Spark uses, and the CPU request unless coreRequest is set. 1 by default.
    #[schemars(range(min = 1))]
    pub cores: Option<i32>,
    /// The CPU request, such as 500m.
    pub core_request: Option<String>,
    /// The CPU limit.
    pub core_limit: Option<String>,
    /// The JVM's heap, such as 512m or 4g. 1g by default. The pod requests this plus the overhead.
    pub memory: Option<String>,
    /// The memory limit, if it is to be above the request. Executors get it by an in-place resize.
    pub memory_limit: Option<String>,
    /// Memory beyond the heap. Wins over memoryOverheadFactor.
    pub memory_overhead: Option<String>,
    /// GPUs for Spark's container.
    pub gpu: Option<Gpu>,
    /// The image, in place of the application's.
    pub image: Option<String>,
    /// Options for the JVM.
    pub java_options: Option<String>,
    /// ConfigMaps to mount in Spark's container.
    pub config_maps: Vec<MountedConfigMap>,
    /// Secrets to mount in Spark's container.
    pub secrets: Vec<MountedSecret>,
    /// Environment variables of Spark's container.
    pub env: Vec<Embedded<EnvVar>>,
    /// Environment variables by name. The older form of env.
    pub env_vars: StringMap,
    /// ConfigMaps and Secrets whose keys become environment variables.
    pub env_from: Vec<Embedded<EnvFromSource>>,
    /// Environment variables from keys of Secrets. The older form of env with valueFrom.
    pub env_secret_key_refs: BTreeMap<String, SecretKey>,
    /// Labels of the pod, on top of the application's own.
    pub labels: StringMap,
    /// Annotations of the pod.
    pub annotations: StringMap,
    /// Where Spark's container mounts the application's volumes. Those named spark-local-dir-* are scratch space.
    pub volume_mounts: Vec<Embedded<VolumeMount>>,
    /// The pod's affinity. Replaces the template's.
    pub affinity: Option<Embedded<Affinity>>,
    /// The pod's tolerations.
    pub tolerations: Vec<Embedded<Toleration>>,
    /// The pod's security context. Replaces the template's.
    pub pod_security_context: Option<Embedded<PodSecurityContext>>,
    /// The security context of Spark's container. Replaces the template's.
    pub security_context: Option<Embedded<SecurityContext>>,
    /// The pod's scheduler, unless the application has a batchScheduler.
    pub scheduler_name: Option<String>,
    /// The pod's PriorityClass.
    pub priority_class_name: Option<String>,
    /// Containers that run beside Spark's.
    pub sidecars: Vec<Embedded<Container>>,
    /// Containers that run before Spark's.
    pub init_containers: Vec<Embedded<Container>>,
    /// Whether the pod uses its node's network.
    pub host_network: Option<bool>,
    /// Node labels that the pod requires.
    pub node_selector: StringMap,
    /// The pod's DNS settings.
    pub dns_config: Option<Embedded<PodDNSConfig>>,
    /// How long the pod may take to stop.
    pub termination_grace_period_seconds: Option<i64>,
    /// The pod's ServiceAccount. The driver's must be allowed to manage pods, Services, ConfigMaps and claims.
    pub service_account: Option<String>,
    /// Entries for the pod's /etc/hosts.
    pub host_aliases: Vec<Embedded<HostAlias>>,
    /// Whether the pod's containers see each other's processes.
    pub share_process_namespace: Option<bool>,
    /// Hooks of Spark's container.
    pub lifecycle: Option<Embedded<Lifecycle>>,
    /// Further ports of Spark's container.
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = requiring(&["name", "quantity"]))]
pub struct Gpu {
    /// The resource, such as nvidia.com/gpu.
    pub name: String,
    /// How many each pod gets.
    pub quantity: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = requiring(&["name", "path"]))]
pub struct MountedConfigMap {
    /// The ConfigMap's name.
    pub name: String,
    /// The folder that holds its keys as files.
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["name", "path", "secretType"]))]
pub struct MountedSecret {
    /// The Secret's name.
    pub name: String,
    /// The folder that holds its keys as files.
    pub path: String,
    /// Generic; GCPServiceAccount, which points GOOGLE_APPLICATION_CREDENTIALS at key.json; or
    /// HadoopDelegationToken, which points HADOOP_TOKEN_FILE_LOCATION at hadoop.token.
    pub secret_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = requiring(&["key", "name"]))]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key that holds the value.
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["containerPort", "name", "protocol"]))]
pub struct Port {
    /// The port's name.
    pub name: String,
    /// TCP, UDP or SCTP.
    pub protocol: String,
    /// The port's number.
    pub container_port: i32,
}
