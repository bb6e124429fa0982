//! The Spark properties of a server.

use oarlock_core::Object;

use super::spec::container_name;
use super::{NAME_LABEL, SparkConnect, server};
use crate::labels::{APP_ID, EXECUTOR_CONTAINER, EXECUTOR_ID, LAUNCHED_BY, ROLE, SPARK_APP_NAME};
use crate::settings::Settings;
use crate::spec::StringMap;
use crate::submit::{layers, size};

pub(super) const DRIVER_PORT: u16 = 7078;
pub(super) const BLOCK_MANAGER_PORT: u16 = 7079;
pub(super) const UI_PORT: u16 = 4040;
pub(super) const CONNECT_PORT: u16 = 15002;

pub(super) const TEMPLATE_PATH: &str = "/tmp/spark/executor-pod-template.yaml";

/// All but the master and the server's own address, which only the running pod knows.
pub(super) fn properties(connect: &Object<SparkConnect>, settings: &Settings) -> StringMap {
    let (meta, spec) = (&connect.meta, &connect.record.spec);
    // The image's home folder, where Ivy would keep `spark.jars.packages`, is not writable.
    let mut conf = StringMap::from([("spark.jars.ivy".to_owned(), "/tmp/.ivy2".to_owned())]);
    conf.extend(settings.policy.defaults.spark_conf.clone());
    conf.extend(spec.spark_conf.clone());
    for (key, value) in &spec.hadoop_conf {
        conf.insert(format!("spark.hadoop.{}", key.strip_prefix("spark.hadoop.").unwrap_or(key)), value.clone());
    }
    // Spark refuses to be given the labels that it sets itself.
    let is_sparks = |name: &str| [ROLE, SPARK_APP_NAME, APP_ID, EXECUTOR_ID].contains(&name);
    let inherited = meta.labels.iter().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| !is_sparks(name));
    for (name, value) in inherited.chain([(LAUNCHED_BY, "true"), (NAME_LABEL, &meta.key.name)]) {
        conf.insert(format!("spark.kubernetes.executor.label.{name}"), value.to_owned());
    }
    let number = |number: Option<i32>| number.map(|number| number.to_string());
    // Spark hands the size to the JVM verbatim, and the JVM reads neither `1gb` nor `1024` as Spark does.
    let heap = |size: &str| size::heap(size).ok().map(|mebibytes| format!("{mebibytes}m"));
    let fields = [
        ("spark.driver.cores", number(spec.server.cores)),
        ("spark.driver.memory", heap(&spec.server.memory)),
        ("spark.executor.instances", number(spec.executor.instances)),
        ("spark.executor.cores", number(spec.executor.cores)),
        ("spark.executor.memory", heap(&spec.executor.memory)),
    ];
    conf.extend(fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    conf.extend(
        spec.dynamic_allocation.iter().flat_map(layers::dynamic_allocation).map(|(_, key, value)| (key, value)),
    );
    conf.extend(settings.policy.enforced.spark_conf.clone());
    conf.extend(fixed(connect).map(|(key, value)| (key.to_owned(), value)));
    conf
}

/// The properties that `sparkConf` can't change.
pub(super) fn fixed(connect: &Object<SparkConnect>) -> [(&'static str, String); 10] {
    let (meta, spec) = (&connect.meta, &connect.record.spec);
    let container = container_name(&spec.executor.template, EXECUTOR_CONTAINER);
    [
        ("spark.kubernetes.namespace", meta.key.namespace.to_string()),
        ("spark.kubernetes.container.image", spec.executor_image().to_owned()),
        ("spark.kubernetes.executor.container.image", spec.executor_image().to_owned()),
        ("spark.kubernetes.driver.pod.name", server::pod_name(meta)),
        ("spark.kubernetes.executor.podNamePrefix", meta.key.name.to_string()),
        ("spark.kubernetes.executor.podTemplateFile", TEMPLATE_PATH.to_owned()),
        ("spark.kubernetes.executor.podTemplateContainerName", container.to_owned()),
        ("spark.driver.bindAddress", "0.0.0.0".to_owned()),
        ("spark.driver.port", DRIVER_PORT.to_string()),
        ("spark.driver.blockManager.port", BLOCK_MANAGER_PORT.to_string()),
    ]
}

pub(super) fn ui_port(conf: &StringMap) -> u16 {
    port(conf, "spark.ui.port").unwrap_or(UI_PORT)
}

pub(super) fn connect_port(conf: &StringMap) -> u16 {
    port(conf, "spark.connect.grpc.binding.port").unwrap_or(CONNECT_PORT)
}

fn port(conf: &StringMap, key: &str) -> Option<u16> {
    conf.get(key)?.trim().parse().ok().filter(|port| *port != 0)
}

/// Behind a proxy in the same pod, the server may listen on loopback alone, where the kubelet can't probe it.
pub(super) fn listens_on_pod_address(conf: &StringMap) -> bool {
    let address = conf.get("spark.connect.grpc.binding.address");
    address.is_none_or(|address| !["localhost", "127.0.0.1", "::1"].contains(&address.trim()))
}
