//! Writes the pod statuses that a kubelet would, in a cluster that has none.

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Api, kind};

/// Each call waits for the pod to exist.
///
/// The server deletes a pod at once unless it is bound to a node. To see one that is terminating,
/// [`bind`](Self::bind) it first.
pub struct Kubelet<'a> {
    api: &'a Api,
}

impl<'a> Kubelet<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api }
    }

    /// Assigns the pod to a node, which is made if need be: the pods of a missing node are collected.
    #[track_caller]
    pub fn bind(&self, pod: &str, node: &str) {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let made = self
            .api
            .try_create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}, "status": ready}));
        assert!(made.as_ref().err().is_none_or(|refusal| refusal.code == 409), "node {node} was refused: {made:?}");

        self.find(pod);
        let path = format!("/api/v1/namespaces/{}/pods/{pod}/binding", self.api.client.default_namespace());
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"name": node}});
        self.api.request(Method::POST, &path, Some(&binding)).expect("the pod can be bound");
    }

    /// Pending, with every container waiting for a reason such as `ImagePullBackOff`.
    #[track_caller]
    pub fn wait(&self, pod: &str, reason: &str, message: &str) {
        self.report(pod, |_, _| json!({"waiting": {"reason": reason, "message": message}}));
    }

    #[track_caller]
    pub fn run(&self, pod: &str) {
        self.run_since(pod, Timestamp::now());
    }

    #[track_caller]
    pub fn run_since(&self, pod: &str, start: Timestamp) {
        self.report(pod, |_, _| json!({"running": {"startedAt": seconds(start)}}));
    }

    /// Every container ends now.
    #[track_caller]
    pub fn exit(&self, pod: &str, code: i32, reason: &str) {
        self.report(pod, |_, state| ended_now(state, code, reason));
    }

    /// Every container ran from `start` to `end`.
    #[track_caller]
    pub fn exit_at(&self, pod: &str, code: i32, reason: &str, start: Timestamp, end: Timestamp) {
        self.report(pod, |_, _| terminated(code, reason, seconds(start), seconds(end)));
    }

    /// One container of a running pod ends now, and the others carry on.
    #[track_caller]
    pub fn exit_container(&self, pod: &str, container: &str, code: i32, reason: &str) {
        self.report(pod, |name, state| if name == container { ended_now(state, code, reason) } else { state.clone() });
    }

    #[track_caller]
    fn find(&self, pod: &str) -> Value {
        self.api.wait_until(kind::POD, pod, "exists", |_| true)
    }

    /// Gives each container the state that `next` makes of its name and its last state.
    #[track_caller]
    fn report(&self, name: &str, next: impl Fn(&str, &Value) -> Value) {
        let pod = self.find(name);
        let containers = pod["spec"]["containers"].as_array().expect("a pod has containers");
        let statuses = containers.iter().enumerate().map(|(index, container)| {
            let name = container["name"].as_str().expect("a container has a name");
            let state = next(name, &pod["status"]["containerStatuses"][index]["state"]);
            let running = state.get("running").is_some();
            json!({"name": name, "image": container["image"], "imageID": "", "restartCount": 0,
                   "state": state, "ready": running, "started": running})
        });
        let statuses: Vec<Value> = statuses.collect();

        let ready = if statuses.iter().all(|status| status["ready"] == true) { "True" } else { "False" };
        let mut status = json!({
            "phase": phase(&statuses),
            "conditions": [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": ready}],
            "containerStatuses": statuses,
        });
        let first = &statuses[0]["state"];
        if let Some(start) = first["running"].get("startedAt").or(first["terminated"].get("startedAt")) {
            status["startTime"] = start.clone();
            // An address reserved for documentation, so it is nobody's.
            status["podIP"] = json!("192.0.2.1");
        }
        self.api.patch_status(kind::POD, name, &status);
    }
}

fn phase(statuses: &[Value]) -> &'static str {
    let any_is = |state| statuses.iter().any(|status| status["state"].get(state).is_some());
    if any_is("waiting") {
        "Pending"
    } else if any_is("running") {
        "Running"
    } else if statuses.iter().all(|status| status["state"]["terminated"]["exitCode"] == 0) {
        "Succeeded"
    } else {
        "Failed"
    }
}

fn ended_now(last_state: &Value, code: i32, reason: &str) -> Value {
    let now = seconds(Timestamp::now());
    terminated(code, reason, last_state["running"].get("startedAt").unwrap_or(&now).clone(), now)
}

fn terminated(code: i32, reason: &str, start: Value, end: Value) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": start, "finishedAt": end}})
}

fn seconds(time: Timestamp) -> Value {
    json!(format!("{time:.0}"))
}
