//! What the tests against a real API server share. No pod runs there: the tests play the kubelet.

use std::ops::Deref;

use oarlock_core::object::{items, text};
use oarlock_testkit::{Cluster, Namespace, Operator, Proxy};
use serde_json::Value;

use crate::OARLOCK;

/// A namespace of the shared server, with a proxy in front of it.
pub struct Stage {
    pub proxy: Proxy,
    namespace: Namespace,
}

impl Stage {
    pub fn new(purpose: &str) -> Self {
        let cluster = Cluster::api();
        cluster.install_crds(OARLOCK);
        let namespace = cluster.namespace(purpose);
        Self { proxy: Proxy::start(namespace.kubeconfig()), namespace }
    }

    /// An operator behind the proxy that serves this namespace, once it is ready. `flags` are split at spaces.
    pub fn operator(&self, flags: &str) -> Operator {
        self.operator_behind(&self.proxy, flags)
    }

    pub fn operator_behind(&self, proxy: &Proxy, flags: &str) -> Operator {
        let flags: Vec<_> = ["--namespaces", self.name()].into_iter().chain(flags.split_whitespace()).collect();
        let operator = Operator::start(OARLOCK, proxy.kubeconfig(), &flags);
        operator.wait_ready();
        operator
    }

    /// How many objects of a resource the operator has created.
    pub fn created(&self, resource: &str) -> usize {
        let journal = self.proxy.journal();
        journal.iter().filter(|call| call.committed() && call.method == "POST" && call.path.ends_with(resource)).count()
    }
}

impl Deref for Stage {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

pub fn yaml(text: &str) -> Value {
    let options = serde_saphyr::options! { budget: None };
    serde_saphyr::from_str_with_options(text, options).unwrap()
}

/// `Reason: message` of one of an object's conditions, or nothing.
pub fn says(object: &Value, condition: &str) -> String {
    let found = items(&object["status"]["conditions"]).iter().find(|found| found["type"] == condition);
    found.map(|found| format!("{}: {}", text(&found["reason"]), text(&found["message"]))).unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}
