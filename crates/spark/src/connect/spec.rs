//! The spec of a SparkConnect, field for field as Kubeflow's operator defines it.

use k8s_openapi::api::core::v1::Service;
use oarlock_core::object::{items, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::labels::{DRIVER_CONTAINER, EXECUTOR_CONTAINER};
use crate::spec::schema::{refusal, requiring, scanning_refusal, spark_conf_rules};
use crate::spec::{DynamicAllocation, Embedded, PodTemplate, StringMap};

/// What the server and its executors are made from. An edit replaces the server, which ends its clients' sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(
    transform = requiring(&["executor", "server", "sparkVersion"]),
    extend("x-kubernetes-validations" = spec_rules())
)]
pub struct ConnectSpec {
    /// The version of Spark in the image.
    pub spark_version: String,
    /// The image of the server and the executors, unless their templates name their own.
    pub image: String,
    /// Spark properties. A dedicated field wins over the property that it stands for.
    #[schemars(extend("x-kubernetes-validations" = spark_conf_rules()))]
    pub spark_conf: StringMap,
    /// Hadoop properties, with or without the prefix "spark.hadoop.".
    pub hadoop_conf: StringMap,
    /// The server's pod and Service.
    pub server: Server,
    /// The executors' pods.
    pub executor: Executor,
    /// Lets Spark add and remove executors with the load.
    #[schemars(extend("x-kubernetes-validations" = allocation_rules()))]
    pub dynamic_allocation: Option<DynamicAllocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Server {
    /// Sets spark.driver.cores. The pod's own requests come from the template.
    #[schemars(range(min = 1))]
    pub cores: Option<i32>,
    /// The heap, such as 2g. The pod's own requests come from the template.
    #[schemars(extend("x-kubernetes-validations" = size_rules()))]
    pub memory: String,
    /// The server's pod. Spark runs in the container spark-kubernetes-driver, or else in the first.
    pub template: Embedded<PodTemplate>,
    /// The Service for clients, by default <name>-server. Its ports are fixed. Only a new name replaces the server.
    pub service: Embedded<Service>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Executor {
    /// How many executors to run.
    #[schemars(range(min = 0))]
    pub instances: Option<i32>,
    /// How many tasks each runs at once.
    #[schemars(range(min = 1))]
    pub cores: Option<i32>,
    /// The heap of each, such as 2g.
    #[schemars(extend("x-kubernetes-validations" = size_rules()))]
    pub memory: String,
    /// Their pod. Spark runs in the container spark-kubernetes-executor, or else in the first.
    pub template: Embedded<PodTemplate>,
}

fn size_rules() -> Vec<Value> {
    let fault = "!@.matches('^ *([0-9]+[kmgtpKMGTP]?[bB]?)? *$')";
    vec![scanning_refusal(fault, "memory must be a whole number with an optional unit, such as 512m or 2g")]
}

fn spec_rules() -> Vec<Value> {
    vec![
        refusal("@.sparkVersion == ''", "sparkVersion is required"),
        // CEL can't see into a template, so the operator checks that they name images.
        refusal(
            "(!has(@.image) || @.image == '') && !(has(@.server.template) && has(@.executor.template))",
            "image must be specified in spec.image, or in the templates of both the server and the executors",
        ),
        refusal(
            "(has(@.server.template) || has(@.executor.template)) && @.sparkVersion.matches('^v?[0-2]([.]|$)')",
            "a template needs Spark 3.0.0 or later: raise sparkVersion",
        ),
    ]
}

fn allocation_rules() -> Vec<Value> {
    let when_enabled =
        |fault: String, message: String| refusal(&format!("has(@.enabled) && @.enabled && {fault}"), &message);
    let [least, first, most] = ["minExecutors", "initialExecutors", "maxExecutors"];
    let negative = [least, first, most]
        .map(|count| when_enabled(format!("has(@.{count}) && @.{count} < 0"), format!("{count} must be non-negative")));
    let unordered = [(least, most), (least, first), (first, most)].map(|(low, high)| {
        let fault = format!("has(@.{low}) && has(@.{high}) && @.{low} > @.{high}");
        when_enabled(fault, format!("{low} cannot be greater than {high}"))
    });
    [negative, unordered].concat()
}

/// Where Spark's container is among a template's: the one called `name`, or else the first.
pub(super) fn container_index(template: &Value, name: &str) -> usize {
    items(&template["spec"]["containers"]).iter().position(|container| container["name"] == name).unwrap_or(0)
}

pub(super) fn container_name<'a>(template: &'a Value, usual: &'a str) -> &'a str {
    let own = text(&template["spec"]["containers"][container_index(template, usual)]["name"]);
    if own.is_empty() { usual } else { own }
}

impl ConnectSpec {
    pub(super) fn server_image(&self) -> &str {
        let template = &self.server.template;
        self.image_of(template["spec"]["containers"].get(container_index(template, DRIVER_CONTAINER)))
    }

    /// A first container of another name lends its image only if the spec gives no other.
    pub(super) fn executor_image(&self) -> &str {
        let containers = items(&self.executor.template["spec"]["containers"]);
        match self.image_of(containers.iter().find(|container| container["name"] == EXECUTOR_CONTAINER)) {
            "" => self.image_of(containers.get(container_index(&self.executor.template, EXECUTOR_CONTAINER))),
            image => image,
        }
    }

    fn image_of<'a>(&'a self, container: Option<&'a Value>) -> &'a str {
        container.map(|container| text(&container["image"])).filter(|image| !image.is_empty()).unwrap_or(&self.image)
    }
}
