//! A namespace that belongs to one test.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::json;

use crate::cluster::{Pods, Tier};
use crate::{Api, Kubelet, kind};

/// An [`Api`] whose kubeconfig names the namespace. When dropped, it is described if the test failed,
/// and then deleted.
pub struct Namespace {
    api: Api,
    name: String,
    tier: Arc<Tier>,
}

impl Namespace {
    pub(crate) fn create(tier: Arc<Tier>, name: String) -> Self {
        tier.admin.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let kubeconfig = tier.admin.edited_kubeconfig(|it| it["contexts"][0]["context"]["namespace"] = json!(name));
        let api = Api::new(kubeconfig);
        // Until it exists, the server refuses pods.
        api.wait_until(kind::SERVICE_ACCOUNT, "default", "exists", |_| true);
        Self { api, name, tier }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kubelet(&self) -> Kubelet<'_> {
        Kubelet::new(&self.api)
    }

    fn describe(&self) {
        let show = |args: &[&str]| {
            let output = self.try_kubectl(args, "").unwrap_or_else(|error| error);
            eprintln!("--- kubectl -n {} {}\n{output}", self.name, args.join(" "));
            output
        };
        show(&["get", "events", "--sort-by=.metadata.creationTimestamp"]);
        let pods = show(&["get", "pods", "--no-headers"]);
        if self.tier.pods == Pods::Real && !pods.starts_with("No resources") {
            for pod in pods.lines().filter_map(|line| line.split(' ').next()) {
                show(&["logs", pod, "--all-containers", "--tail=40"]);
            }
        }
    }
}

impl Deref for Namespace {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe();
        }
        let _ = self.try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
        if self.tier.pods == Pods::Real {
            // The next test needs the node's room now, not after the grace period.
            let _ = self.try_kubectl(&["delete", "pods", "--all", "--now", "--timeout=60s"], "");
        }
    }
}
