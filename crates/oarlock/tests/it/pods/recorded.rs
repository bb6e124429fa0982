//! Real pods under Oarlock, against records of what Kubeflow's operator made of the same applications.

use std::fs;

use oarlock_testkit::{Cluster, Operator, checkout, shared_dir};

use crate::OARLOCK;

/// docs/moving-over.md gives the reason.
const INTENDED: &str = concat!(
    r#"executor.spec tolerations: [{"operator": "Exists"}], not ["#,
    r#"{"effect": "NoExecute", "key": "node.kubernetes.io/not-ready", "operator": "Exists", "tolerationSeconds": 300}, "#,
    r#"{"effect": "NoExecute", "key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 300}, "#,
    r#"{"operator": "Exists"}]"#,
);

#[test]
#[ignore = "takes two minutes"]
fn pods_services_and_conf_equal_those_of_kubeflows_operator() {
    let Some(shared) = shared_dir() else { return };
    let Some(cluster) = Cluster::node() else { return };
    cluster.install_crds(OARLOCK);
    cluster.spark_image("4.0.4");
    // The records name the namespace `default`.
    let operator = Operator::start(OARLOCK, cluster.kubeconfig(), &["--namespaces", "default"]);
    operator.wait_ready();

    let files = fs::read_dir(shared.join("recorded")).unwrap().map(|entry| entry.unwrap().path());
    let mut records: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect();
    records.sort();
    assert!(records.len() >= 11);
    let mut differences = String::new();
    for record in records {
        let mut compare = cluster.command(checkout().join("lab/spark-record"));
        let output = compare.arg(record.with_extension("yaml")).arg("--against").arg(&record).output().unwrap();
        if !output.status.success() && String::from_utf8_lossy(&output.stdout).trim() != INTENDED {
            let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            differences += &format!("{}:\n{stdout}{stderr}\n", record.display());
        }
    }
    assert!(differences.is_empty(), "{differences}");
}
