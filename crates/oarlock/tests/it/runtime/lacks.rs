//! A missing CRD or permission stops only what needs it, is named, and heals without a restart.

use oarlock_testkit::Cluster;

use super::*;
use crate::OARLOCK;
use crate::stage::says;

#[track_caller]
fn wait_for_complaint(operator: &Operator, words: &str) {
    wait_for(&format!("/readyz to say {words:?}"), || {
        operator.get("/readyz").filter(|(code, body)| *code == 503 && body.contains(words))
    });
}

#[test]
fn a_missing_crd() {
    let cluster = Cluster::private_api();
    cluster.install_crds(OARLOCK);
    cluster.kubectl(&["delete", "crd", "sparkconnects.sparkoperator.k8s.io"]);
    let operator = Operator::start(OARLOCK, cluster.kubeconfig(), &[SPARK]);
    let lack = "the CRD sparkconnects.sparkoperator.k8s.io is not installed";
    wait_for_complaint(&operator, &format!("SparkConnect: {lack}"));
    submit(&cluster, "pi");
    wait_for_state(&cluster, "pi", "SUBMITTED");
    assert!(operator.log().contains(lack));

    cluster.create(&oarlock_spark::connect::crd());
    operator.wait_ready();
}

#[test]
fn a_missing_permission() {
    let stage = Stage::new("rights");
    let grant = |name: &str, verbs: &str, resources: &str| {
        stage.kubectl(&["create", "role", name, &format!("--verb={verbs}"), &format!("--resource={resources}")]);
        let account = format!("--serviceaccount={}:default", stage.name());
        stage.kubectl(&["create", "rolebinding", name, &format!("--role={name}"), &account]);
    };
    grant("most", "*", "sparkapplications,sparkapplications/status,configmaps,services,events");
    grant("owner", "update", "*.sparkoperator.k8s.io");
    let operator = Operator::start(OARLOCK, stage.kubeconfig_as("default"), &[SPARK, "--namespaces", stage.name()]);
    submit(&stage, "pi");
    wait_for_complaint(&operator, "election: cannot hold Lease");
    grant("lease", "get,create,update", "leases");
    wait_for_complaint(&operator, "SparkApplication: no permission to list and watch pods");
    grant("read-pods", "get,list,watch", "pods");

    wait_for_complaint(&operator, "SparkApplication: no permission to create pods");
    stage.wait_until(kind::SPARK_APPLICATION, "pi", "blames the operator", |app| {
        says(app, "Progressing").starts_with("OperatorForbidden")
    });
    grant("write-pods", "create,delete", "pods");
    assert_eq!(wait_for_state(&stage, "pi", "SUBMITTED")["status"]["submissionAttempts"], 1);

    wait_for_complaint(&operator, "SparkConnect: no permission to list and watch sparkconnects");
    grant("rest", "list,watch", "sparkconnects,scheduledsparkapplications");
    operator.wait_ready();
}
