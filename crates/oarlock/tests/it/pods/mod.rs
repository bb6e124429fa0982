//! Real Spark in real pods. JVMs are slow, so each application proves several things.

mod connect;
mod energy;
mod example;
mod failures;
mod features;
mod gangs;
mod graphscope;
mod jobs;
mod launcher;
mod recorded;
mod schedule;
mod sidecars;

use std::fs;

use oarlock_testkit::{Cluster, Namespace, Operator, checkout, kind};
use serde_json::{Value, json};

use crate::OARLOCK;
const SPARK: &str = "4.0.4";
const DRIVER_CONTAINER: &str = "spark-kubernetes-driver";

/// A namespace with the example's service account, and an operator for it.
pub struct Rig {
    // Dropped in this order, so the namespace is empty before the next test has its turn.
    _operator: Operator,
    pub namespace: Namespace,
    pub cluster: Cluster,
}

impl Rig {
    pub fn start(purpose: &str, operator_args: &[&str]) -> Option<Self> {
        let cluster = Cluster::node()?;
        cluster.install_crds(OARLOCK);
        let namespace = cluster.namespace(purpose);
        let example = example();
        let (account, _application) = example.rsplit_once("\n---\n").unwrap();
        namespace.apply(account);
        let args = [&["--namespaces", namespace.name()], operator_args].concat();
        let operator = Operator::start(OARLOCK, namespace.kubeconfig(), &args);
        operator.wait_ready();
        Some(Self { _operator: operator, namespace, cluster })
    }

    /// An application that runs `script` from a ConfigMap, with `changes` merged into its spec.
    pub fn python_app(&self, name: &str, script: &str, changes: Value) -> Value {
        let metadata = json!({"name": name});
        self.namespace.create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"main.py": script}}),
        );
        let mut spec = json!({
            "type": "Python",
            "sparkVersion": SPARK,
            "image": self.cluster.spark_image(SPARK),
            "mainApplicationFile": "local:///app/main.py",
            "volumes": [{"name": "app", "configMap": {"name": name}}],
            "driver": {"serviceAccount": "spark", "coreRequest": "100m", "memory": "512m",
                       "volumeMounts": [{"name": "app", "mountPath": "/app"}]},
            "executor": {"coreRequest": "100m", "memory": "512m"},
        });
        merge(&mut spec, changes);
        json!({"apiVersion": kind::SPARK_APPLICATION.0, "kind": "SparkApplication", "metadata": metadata, "spec": spec})
    }

    /// The application's status, once it is in the state. Ending in another fails at once.
    #[track_caller]
    fn wait_for_state(&self, app: &str, wanted: &str) -> Value {
        let mut app = self.namespace.wait_until(kind::SPARK_APPLICATION, app, &format!("is {wanted}"), |app| {
            [wanted, "COMPLETED", "FAILED"].iter().any(|state| app["status"]["applicationState"]["state"] == *state)
        });
        assert_eq!(app["status"]["applicationState"]["state"], wanted, "{:#}", app["status"]);
        app["status"].take()
    }

    fn driver_log(&self, app: &str) -> String {
        self.namespace.kubectl(&["logs", &format!("{app}-driver"), "--container", DRIVER_CONTAINER])
    }
}

fn example() -> String {
    fs::read_to_string(checkout().join("examples/spark-pi.yaml")).unwrap()
}

/// A container that runs a shell script.
fn busybox(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "lab.local/busybox", "imagePullPolicy": "Never", "command": ["sh", "-c", script]})
}

/// Merges maps, and appends to lists.
fn merge(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            changes.into_iter().for_each(|(key, change)| merge(base.entry(key).or_insert(Value::Null), change));
        }
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, change) => *base = change,
    }
}

#[track_caller]
fn assert_has_pi(log: &str) {
    let pi = log.lines().find_map(|line| line.strip_prefix("Pi is roughly ")?.parse::<f64>().ok());
    assert!(pi.is_some_and(|pi| (pi - std::f64::consts::PI).abs() < 0.05), "no Pi in:\n{log}");
}
