//! The spec of a SparkApplication, field for field as Kubeflow's operator defines it.
//!
//! Doc comments on fields become the CRD's descriptions. The schema is strict and decoding is not: an object that an
//! older CRD stored may lack a required field, and `validate` then names it.

mod embedded;
mod features;
pub(crate) mod pod_shape;
mod role;
pub(crate) mod schema;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Volume;
use oarlock_core::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub use embedded::PodTemplate;
pub use features::{
    BatchSchedulerOptions, Dependencies, DriverIngress, DynamicAllocation, Exposure, Monitoring, Prometheus, UiOptions,
};
pub(crate) use oarlock_core::json::drop_nulls;
pub use oarlock_core::schema::Embedded;
pub use role::{Driver, Executor, Gpu, MountedConfigMap, MountedSecret, Port, RoleSpec, SecretKey};
use schema::requiring;

pub const SPARK_APPLICATION: &Kind =
    &Kind::new("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications");

pub type StringMap = BTreeMap<String, String>;

/// What to run, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, rename_all = "camelCase")]
#[schemars(
    rename = "SparkApplicationSpec",
    transform = requiring(&["driver", "executor", "mainApplicationFile", "sparkVersion", "type"]),
    extend("x-kubernetes-validations" = schema::spec_rules())
)]
pub struct SparkApplicationSpec {
    /// While true, nothing runs: a running driver is stopped, and starts afresh once this is false.
    pub suspend: Option<bool>,
    /// The application's language. Spark itself goes by the extension of mainApplicationFile.
    #[serde(rename = "type")]
    pub language: Option<Language>,
    /// The version of Spark in the image.
    pub spark_version: String,
    /// Spark's deploy mode. Either way, the driver runs in a pod of its own.
    pub mode: Mode,
    /// The user that the application impersonates.
    pub proxy_user: Option<String>,
    /// The image of the driver and the executors, unless they name their own.
    pub image: Option<String>,
    /// Always, IfNotPresent (the default) or Never.
    pub image_pull_policy: Option<String>,
    /// Names of the Secrets that hold registry credentials.
    pub image_pull_secrets: Vec<String>,
    /// The class to run, for Java and Scala.
    pub main_class: Option<String>,
    /// The jar or script to run, as a URI. Use local:// for a file in the image.
    pub main_application_file: Option<String>,
    /// The application's own arguments.
    pub arguments: Vec<String>,
    /// Spark properties. A dedicated field wins over the property that it stands for.
    #[schemars(extend("x-kubernetes-validations" = schema::spark_conf_rules()))]
    pub spark_conf: StringMap,
    /// Hadoop properties, without the prefix "spark.hadoop.".
    pub hadoop_conf: StringMap,
    /// A ConfigMap that becomes SPARK_CONF_DIR. Its spark-defaults.conf applies beneath sparkConf.
    pub spark_config_map: Option<String>,
    /// A ConfigMap that becomes HADOOP_CONF_DIR.
    pub hadoop_config_map: Option<String>,
    /// Volumes for the driver and the executors. A pod gets those that its containers mount.
    pub volumes: Vec<Embedded<Volume>>,
    /// The driver's pod.
    pub driver: Driver,
    /// The executors' pods.
    pub executor: Executor,
    /// Jars, files and packages that the driver fetches as it starts.
    pub deps: Dependencies,
    /// When to run the application again.
    pub restart_policy: RestartPolicy,
    /// Node labels that all pods require. Not allowed beside the driver's or the executors' own nodeSelector.
    pub node_selector: StringMap,
    /// Has no effect. Use restartPolicy.onFailureRetries.
    pub failure_retries: Option<i32>,
    /// Has no effect. Use restartPolicy.onFailureRetryInterval.
    pub retry_interval: Option<i64>,
    /// Python's major version. Spark 3.1 and later ignore it.
    #[schemars(extend("enum" = ["2", "3"]))]
    pub python_version: Option<String>,
    /// Memory beyond the heap, as a fraction of it. By default 0.1, or 0.4 for Python and R.
    pub memory_overhead_factor: Option<String>,
    /// Metrics through the Prometheus JMX exporter.
    pub monitoring: Option<Monitoring>,
    /// The scheduler that places the pods as a group: volcano, yunikorn, or one that runs scheduler-plugins.
    pub batch_scheduler: Option<String>,
    /// How long the application is kept once it has ended. Unset, it is kept for ever.
    pub time_to_live_seconds: Option<i64>,
    /// The queue, priority and size of the group.
    pub batch_scheduler_options: Option<BatchSchedulerOptions>,
    /// The Service and Ingress of Spark's web UI.
    #[serde(rename = "sparkUIOptions")]
    pub spark_ui_options: Option<UiOptions>,
    /// Further ports of the driver, each with a Service and an Ingress.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = schema::driver_ingress_rules()))]
    pub driver_ingress_options: Vec<DriverIngress>,
    /// Lets Spark add and remove executors with the load.
    pub dynamic_allocation: Option<DynamicAllocation>,
}

/// Reads `null` as absent, at any depth: Go clients write it for what they leave unset.
impl<'de> Deserialize<'de> for SparkApplicationSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        drop_nulls(&mut json);
        Self::deserialize(json).map_err(serde::de::Error::custom)
    }
}

impl Serialize for SparkApplicationSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = Self::serialize(self, serde_json::value::Serializer).map_err(serde::ser::Error::custom)?;
        drop_nulls(&mut json);
        json.serialize(serializer)
    }
}

impl SparkApplicationSpec {
    /// # Errors
    /// If a field has the wrong type.
    pub fn from_json(json: &Value) -> Result<Self, serde_json::Error> {
        <Self as Deserialize>::deserialize(json)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum Language {
    Java,
    Python,
    Scala,
    R,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Mode {
    #[default]
    Cluster,
    Client,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct RestartPolicy {
    /// Never; OnFailure, as often as the retries allow; or Always, after a success too.
    #[serde(rename = "type")]
    pub when: Restart,
    /// Under OnFailure, how often a failed submission is retried. Unset, it is not.
    #[schemars(range(min = 0))]
    pub on_submission_failure_retries: Option<i32>,
    /// Under OnFailure, how often a failed run is retried. Unset, it is not.
    #[schemars(range(min = 0))]
    pub on_failure_retries: Option<i32>,
    /// Seconds to wait after a failed submission, times the failures in a row. 5 by default.
    #[schemars(range(min = 1))]
    pub on_submission_failure_retry_interval: Option<i64>,
    /// Seconds to wait after a failed run, times the failures in a row. 5 by default.
    #[schemars(range(min = 1))]
    pub on_failure_retry_interval: Option<i64>,
}

impl RestartPolicy {
    pub const DEFAULT_INTERVAL_SECONDS: i64 = 5;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum Restart {
    #[default]
    Never,
    Always,
    OnFailure,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_go_clients_add_decodes_as_absent() {
        let sent = json!({
            "mainApplicationFile": null, "arguments": null, "deps": {}, "restartPolicy": {},
            "driver": {"labels": null}, "executor": {}, "labels": {"unknown": "field"},
        });
        assert_eq!(SparkApplicationSpec::from_json(&sent).unwrap(), SparkApplicationSpec::default());
    }

    #[test]
    fn embedded_types_keep_fields_that_are_newer_than_this_build() {
        let volume = json!({"name": "v", "futureSource": {"size": 1}});
        let spec = SparkApplicationSpec::from_json(&json!({"volumes": [volume]})).unwrap();
        assert_eq!(serde_json::to_value(&spec).unwrap()["volumes"][0], volume);
    }

    #[test]
    fn the_schema_defaults_only_what_depends_on_no_other_field() {
        let schema = schemars::schema_for!(SparkApplicationSpec).to_value();
        let fields = schema["properties"].as_object().unwrap();
        let defaults: Vec<_> =
            fields.iter().filter_map(|(name, field)| Some((&**name, field.get("default")?))).collect();
        assert_eq!(defaults, [("mode", &json!("cluster")), ("restartPolicy", &json!({"type": "Never"}))]);
    }
}
