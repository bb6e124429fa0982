//! What a scheduler and a kubelet do to a pod in the simulation.

use oarlock_core::Ref;
use oarlock_core::object::{items, text};
use oarlock_core::time::whole_seconds;
use serde_json::{Value, json};

use super::Server;

pub fn phase(pod: &Value) -> &str {
    pod["status"]["phase"].as_str().unwrap_or("Pending")
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

pub fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn report(server: &mut Server, target: &Ref, phase: &str, state: &Value) {
    let Some(pod) = server.get(target) else { return };
    let containers = items(&pod["spec"]["containers"]).iter();
    let statuses: Vec<_> = containers.map(|container| json!({"name": container["name"], "state": state})).collect();
    let ready = json!({"type": "Ready", "status": if phase == "Running" { "True" } else { "False" }});
    let others = items(&pod["status"]["conditions"]).iter().filter(|condition| condition["type"] != "Ready");
    let conditions: Vec<_> = others.chain([&ready]).collect();
    let node = pod["spec"]["nodeName"].as_str().unwrap_or("node");
    let status = json!({"phase": phase, "podIP": "192.0.2.1", "conditions": conditions, "containerStatuses": statuses});
    server.patch(target, &json!({"spec": {"nodeName": node}, "status": status}));
}

/// Gives the pod a node, if it has none, and runs it.
pub fn start(server: &mut Server, pod: &Ref) {
    report(server, pod, "Running", &json!({"running": {"startedAt": whole_seconds(server.now())}}));
}

pub fn exit(server: &mut Server, pod: &Ref, code: i32, reason: &str) {
    let started =
        server.get(pod).map(|pod| text(&pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]));
    let exit =
        json!({"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": whole_seconds(server.now())});
    report(server, pod, if code == 0 { "Succeeded" } else { "Failed" }, &json!({"terminated": exit}));
}

/// Marks the pod as the cluster does before it deletes it, with a reason such as `EvictionByEvictionAPI`.
pub fn disrupt(server: &mut Server, pod: &Ref, reason: &str) {
    server.patch(
        pod,
        &json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}}),
    );
    server.delete(pod, false);
}

/// Ends a pod that is terminating or past its deadline. Returns whether it was.
pub fn stop_if_told(server: &mut Server, target: &Ref, pod: &Value) -> bool {
    let is_told = is_terminating(pod) || pod["spec"]["activeDeadlineSeconds"].is_number();
    if is_told && !has_ended(pod) {
        exit(server, target, 143, "Error");
    }
    if is_terminating(pod) {
        server.delete(target, true);
    }
    is_told
}
