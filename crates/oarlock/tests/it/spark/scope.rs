//! Running beside Kubeflow's operator.

use oarlock_testkit::{Cluster, Operator, wait_for};

use super::*;
use crate::OARLOCK;
use crate::stage::{Stage, yaml};

#[test]
fn a_selector_takes_a_namespace_when_it_is_labelled() {
    let (cluster, early, late) = (Cluster::api(), Stage::new("selected"), Stage::new("selected"));
    let select = |stage: &Stage| cluster.kubectl(&["label", "namespace", stage.name(), "trial=oarlock"]);
    late.create(&application("pi", json!({})));
    let _operator = Operator::start(OARLOCK, early.kubeconfig(), &[SPARK, "--namespace-selector=trial=oarlock"]);

    select(&early);
    early.create(&application("pi", json!({})));
    wait_for_state(&early, "pi", "SUBMITTED");
    assert!(late.get(kind::SPARK_APPLICATION, "pi").unwrap()["status"].is_null());
    select(&late);
    wait_for_state(&late, "pi", "SUBMITTED");
}

#[test]
fn a_namespace_that_kubeflow_covers_is_left_to_it_until_it_stops() {
    let stage = Stage::new("rival");
    stage.create(&yaml(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: kubeflow, labels: {{app.kubernetes.io/name: spark-operator}}}},
          spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}},
            spec: {{containers: [{{name: c, image: c, args: [controller, start, --namespaces={}]}}]}}}}}}}}",
        stage.name()
    )));
    let _operator = stage.operator(SPARK);
    stage.create(&application("pi", json!({})));
    let event = wait_for("the reason", || {
        stage.list(kind::EVENT, "").into_iter().find(|event| event["reason"] == "LeftToKubeflow")
    });
    assert!(text(&event["message"]).contains("/kubeflow) covers namespace"), "{event}");
    assert_eq!(stage.created("pods"), 0);

    stage.kubectl(&["scale", "deployment/kubeflow", "--replicas=0"]);
    wait_for_state(&stage, "pi", "SUBMITTED");
}
