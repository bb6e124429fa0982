//! Sidecars that would run for ever must not keep a finished driver's quota.

use oarlock_testkit::{kind, wait_for};
use serde_json::json;

use super::{DRIVER_CONTAINER, Rig, busybox};

const FOR_EVER: &str = "trap exit TERM; sleep 99999 & wait";

#[test]
#[ignore = "takes a minute"]
fn a_finished_driver_holds_no_quota_and_keeps_its_log() {
    let Some(rig) = Rig::start("sidecars", &[]) else { return };
    inject_at_admission(&rig);
    rig.namespace.kubectl(&["create", "quota", "room", "--hard=pods=10"]);
    let wait_for_usage = |pods: &str| {
        let what = format!("counts {pods} pods");
        rig.namespace.wait_until(kind::RESOURCE_QUOTA, "room", &what, |quota| quota["status"]["used"]["pods"] == pods);
    };
    wait_for_usage("0");

    let apps = [
        ("declared", json!({"sidecars": [busybox("proxy", FOR_EVER)]})),
        (
            "templated",
            json!({"template": {"spec": {"containers": [{"name": DRIVER_CONTAINER}, busybox("proxy", FOR_EVER)]}}}),
        ),
        ("injected", json!({"labels": {"mesh": "on"}})),
    ];
    for (name, driver) in &apps {
        rig.namespace.create(&rig.python_app(name, "print('last words')", json!({"driver": driver})));
    }
    wait_for_usage("3");
    for (name, _) in &apps {
        rig.wait_for_state(name, "COMPLETED");
    }
    wait_for_usage("0");

    for (name, _) in apps {
        assert!(rig.driver_log(name).contains("last words"));
        let pod = rig.namespace.get(kind::POD, &format!("{name}-driver")).unwrap();
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
        let proxy = statuses.into_iter().flatten().flatten().find(|status| status["name"] == "proxy");
        assert!(proxy.is_some_and(|proxy| proxy["state"]["terminated"].is_object()), "{:#}", pod["status"]);
        // Stopping a sidecar can fail the pod, and must not fail the application.
        rig.wait_for_state(name, "COMPLETED");
    }
}

/// Has the API server add an ordinary container to pods labelled `mesh`, as Istio's webhook does.
fn inject_at_admission(rig: &Rig) {
    let sidecar = format!(
        r#"[JSONPatch{{op: "add", path: "/spec/containers/-", value: Object.spec.containers{{
            name: "proxy", image: "lab.local/busybox", imagePullPolicy: "Never", command: ["sh", "-c", "{FOR_EVER}"]}}}}]"#
    );
    let create = |kind, spec| {
        let version = "admissionregistration.k8s.io/v1beta1";
        rig.cluster.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "mesh"}, "spec": spec}))
    };
    let new_pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [new_pods], "objectSelector": {"matchLabels": {"mesh": "on"}}},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": sidecar}}],
    });
    create("MutatingAdmissionPolicy", policy);
    create("MutatingAdmissionPolicyBinding", json!({"policyName": "mesh"}));

    wait_for("the policy to take effect", || {
        let trial = ["run", "trial", "--image=none", "--labels=mesh=on", "--dry-run=server", "--output=json"];
        rig.namespace.try_kubectl(&trial, "").ok().filter(|pod| pod.contains("lab.local/busybox"))
    });
}
