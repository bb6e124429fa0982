//! The optional parts of a spec: dependencies, monitoring, gangs, the UI and dynamic allocation.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::IngressTLS;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::requiring;
use super::{Embedded, StringMap};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct Dependencies {
    /// URIs of jars for the class path.
    pub jars: Vec<String>,
    /// URIs of files for each pod's working folder.
    pub files: Vec<String>,
    /// URIs of .py, .zip and .egg files for Python's path.
    pub py_files: Vec<String>,
    /// Maven coordinates, as group:artifact:version.
    pub packages: Vec<String>,
    /// What to leave out when packages are resolved, as group:artifact.
    pub exclude_packages: Vec<String>,
    /// Further Maven repositories to search.
    pub repositories: Vec<String>,
    /// URIs of archives to unpack in each pod's working folder.
    pub archives: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["exposeDriverMetrics", "exposeExecutorMetrics"]))]
pub struct Monitoring {
    /// Whether the driver runs the exporter.
    pub expose_driver_metrics: bool,
    /// Whether the executors run the exporter.
    pub expose_executor_metrics: bool,
    /// The content of Spark's metrics.properties. By default, the JMX sink and the JVM's sources.
    pub metrics_properties: Option<String>,
    /// The path of a metrics.properties in the image. Wins over metricsProperties.
    pub metrics_properties_file: Option<String>,
    /// The exporter. Without this, the other fields do nothing.
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["jmxExporterJar"]))]
pub struct Prometheus {
    /// The path of the exporter's jar in the image.
    pub jmx_exporter_jar: String,
    /// The port that serves the metrics. 8090 by default.
    #[schemars(range(min = 1024, max = 49151))]
    pub port: Option<i32>,
    /// That port's name. jmx-exporter by default.
    pub port_name: Option<String>,
    /// The path of the exporter's configuration in the image. Wins over configuration.
    pub config_file: Option<String>,
    /// The exporter's configuration. By default, rules for Spark's own metrics.
    pub configuration: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct BatchSchedulerOptions {
    /// The queue, for Volcano and YuniKorn.
    pub queue: Option<String>,
    /// The group's PriorityClass, for Volcano.
    pub priority_class_name: Option<String>,
    /// What must be free before the driver starts. By default, the requests of the driver and the first executors.
    pub resources: BTreeMap<String, Embedded<Quantity>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct UiOptions {
    /// The Service's port. 4040 by default.
    pub service_port: Option<i32>,
    /// That port's name. spark-driver-ui-port by default.
    pub service_port_name: Option<String>,
    #[serde(flatten)]
    pub exposure: Exposure,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["servicePort", "servicePortName"]))]
pub struct DriverIngress {
    /// The port, on both the driver and the Service.
    pub service_port: Option<i32>,
    /// That port's name on the Service.
    pub service_port_name: Option<String>,
    /// The Ingress's URL, in which {{$appName}}, {{$appNamespace}} and {{$appId}} are filled in.
    #[serde(rename = "ingressURLFormat")]
    #[schemars(length(max = 2048))]
    pub ingress_url_format: String,
    #[serde(flatten)]
    pub exposure: Exposure,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Exposure {
    /// ClusterIP (the default), NodePort or LoadBalancer.
    pub service_type: Option<String>,
    /// Annotations of the Service.
    pub service_annotations: StringMap,
    /// Labels of the Service.
    pub service_labels: StringMap,
    /// Annotations of the Ingress, in place of the operator's.
    pub ingress_annotations: StringMap,
    /// TLS settings of the Ingress, in place of the operator's.
    #[serde(rename = "ingressTLS")]
    pub ingress_tls: Vec<Embedded<IngressTLS>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&[]))]
pub struct DynamicAllocation {
    /// Without this, the other fields do nothing.
    pub enabled: bool,
    /// How many executors to start with, if that is more than instances and minExecutors.
    pub initial_executors: Option<i32>,
    /// The fewest executors to keep.
    pub min_executors: Option<i32>,
    /// The most executors to run.
    pub max_executors: Option<i32>,
    /// Whether executors are kept while their shuffle data is needed. True by default.
    pub shuffle_tracking_enabled: Option<bool>,
    /// For how many milliseconds shuffle data keeps an idle executor.
    pub shuffle_tracking_timeout: Option<i64>,
}
