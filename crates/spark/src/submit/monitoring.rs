//! Metrics through the Prometheus JMX exporter.

use oarlock_core::kind;
use oarlock_core::object::items;
use serde_json::json;

use super::conf::Origin;
use super::draft::Draft;
use super::job::Job;
use super::names::suffixed;
use super::role::Role;
use super::{given, role_fields};
use crate::labels::CREATED_BY;
use crate::spec::{Monitoring, Prometheus};

const FOLDER: &str = "/etc/metrics/conf";
const SINKS_FILE: &str = "metrics.properties";
const RULES_FILE: &str = "prometheus.yaml";
const DEFAULT_PORT: i32 = 8090;

const DEFAULT_SINKS: &str = "\
*.sink.jmx.class=org.apache.spark.metrics.sink.JmxSink
driver.source.jvm.class=org.apache.spark.metrics.source.JvmSource
executor.source.jvm.class=org.apache.spark.metrics.source.JvmSource
";
const DEFAULT_RULES: &str = include_str!("prometheus.yaml");

#[derive(Clone, Copy)]
struct Exporter<'a> {
    monitoring: &'a Monitoring,
    prometheus: &'a Prometheus,
}

impl<'a> Exporter<'a> {
    fn of(job: &Job<'a>) -> Option<Self> {
        let monitoring = job.app.spec.monitoring.as_ref()?;
        Some(Self { monitoring, prometheus: monitoring.prometheus.as_ref()? })
    }

    fn port(self) -> i32 {
        self.prometheus.port.unwrap_or(DEFAULT_PORT)
    }

    fn runs_in(self, role: Role) -> bool {
        match role {
            Role::Driver => self.monitoring.expose_driver_metrics,
            Role::Executor => self.monitoring.expose_executor_metrics,
        }
    }

    /// The files that the image does not bring, each with its content.
    fn files(self) -> impl Iterator<Item = (&'static str, &'a str)> {
        let Self { monitoring, prometheus } = self;
        let files = [
            (SINKS_FILE, &monitoring.metrics_properties_file, &monitoring.metrics_properties, DEFAULT_SINKS),
            (RULES_FILE, &prometheus.config_file, &prometheus.configuration, DEFAULT_RULES),
        ];
        let missing = files.into_iter().filter(|(_, path, ..)| given(path).is_none());
        missing.map(|(name, _, content, default)| (name, given(content).unwrap_or(default)))
    }
}

fn config_map(job: &Job) -> String {
    format!("{}-prom-conf", job.app.meta.key.name)
}

pub fn add_properties(job: &mut Job) {
    let Some(exporter) = Exporter::of(job) else { return };
    let origin = || Origin::Field("spec.monitoring".into());
    let path = |own: &Option<String>, name| given(own).map_or_else(|| format!("{FOLDER}/{name}"), Into::into);
    let key = &job.app.meta.key;
    job.set("spark.metrics.namespace", format!("{}.{}", key.namespace, key.name), origin());
    job.set("spark.metrics.conf", path(&exporter.monitoring.metrics_properties_file, SINKS_FILE), origin());

    let (port, rules) = (exporter.port().to_string(), path(&exporter.prometheus.config_file, RULES_FILE));
    let agent = format!("-javaagent:{}={port}:{rules}", exporter.prometheus.jmx_exporter_jar);
    for role in Role::BOTH.into_iter().filter(|role| exporter.runs_in(*role)) {
        for (name, value) in [("scrape", "true"), ("port", &port), ("path", "/metrics")] {
            job.set(role.pod_key("annotation.prometheus.io/") + name, value, origin());
        }
        let key = role.spark_key("extraJavaOptions");
        let (options, origin) = match job.conf.property(&key) {
            Some(own) => (format!("{} {agent}", own.value), own.origin.clone()),
            None => (agent.clone(), origin()),
        };
        job.conf.set(key, options, origin);
    }
}

pub fn add_config_map(job: &mut Job) {
    let files = Exporter::of(job).into_iter().flat_map(Exporter::files);
    let files: Vec<_> = files.map(|(name, content)| (name, content.to_owned())).collect();
    if !files.is_empty() {
        let mut body = job.config_map(files, "spec.monitoring");
        // Kubeflow's operator, should it come back, finds this ConfigMap by the label and updates it in place.
        body["metadata"]["labels"][CREATED_BY] = "true".into();
        job.add(kind::CONFIG_MAP, &config_map(job), body);
    }
}

pub fn expose(job: &Job, draft: &mut Draft) {
    let Some(exporter) = Exporter::of(job).filter(|exporter| exporter.runs_in(draft.role)) else { return };
    if exporter.files().next().is_some() {
        let name = config_map(job);
        role_fields::mount_config_map(draft, &name, &suffixed(&name, "vol"), FOLDER);
    }
    let name = given(&exporter.prometheus.port_name).unwrap_or("jmx-exporter");
    let declared = items(&draft.container()["ports"]);
    if declared.iter().all(|port| port["name"] != name) {
        draft.append("ports", json!({"name": name, "containerPort": exporter.port(), "protocol": "TCP"}));
    }
}
