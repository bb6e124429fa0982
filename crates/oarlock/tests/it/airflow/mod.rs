//! Airflow's own `SparkKubernetesOperator`, unchanged, against Oarlock.

use oarlock_testkit::{checkout, installed, kind};
use serde_json::json;

use crate::pods::Rig;

#[test]
#[ignore = "installs Airflow"]
fn runs_a_task_to_success_and_reports_a_failing_one() {
    let Some(rig) = Rig::start("airflow", &[]) else { return };

    let applications = json!({
        "good": rig.python_app("good", "print('the good driver', 'speaks')", json!({})),
        "bad": rig.python_app("bad", "print('the bad driver', 'speaks'); raise SystemExit(3)", json!({})),
    });
    let kubeconfig = rig.namespace.kubeconfig();
    let connection = json!({"conn_type": "kubernetes", "extra": {"kube_config_path": kubeconfig}});
    let dags = checkout().join("crates/oarlock/tests/it/airflow");
    let output = (rig.cluster.command(installed("airflow").join("python")).arg(dags.join("dag.py")))
        .env("AIRFLOW_HOME", kubeconfig.with_file_name("airflow"))
        .env("AIRFLOW__CORE__DAGS_FOLDER", dags)
        .env("AIRFLOW__CORE__LOAD_EXAMPLES", "false")
        .env("AIRFLOW_CONN_KUBERNETES_DEFAULT", connection.to_string())
        .env("APPLICATIONS", applications.to_string())
        .env("NAMESPACE", rig.namespace.name())
        .output()
        .unwrap();

    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    for expected in ["TASK good success", "TASK bad failed", "the good driver speaks", "the bad driver speaks"] {
        assert!(log.contains(expected), "no {expected:?} in:\n{log}");
    }
    // It leaves an application that fails before its first look.
    let left = rig.namespace.list(kind::SPARK_APPLICATION, "");
    assert!(left.iter().all(|app| crate::stage::name(app).starts_with("bad")), "Airflow has not deleted: {left:#?}");
}
