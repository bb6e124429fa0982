//! Finds the driver of a Spark executor. In client mode, nothing but the driver's address need lead to it.

use oarlock_core::matching::LabelSelector;
use oarlock_core::object::{items, text};
use oarlock_core::pod::Pod;
use oarlock_core::{Index, Object, kind};
use serde_json::Value;

use super::draft::{Asking, Inquiry};

/// Live pods that have an address, by namespace. Executors are left out, being many and never a driver.
pub const BY_ADDRESS: Index<Pod> = Index::new("addressed", |Object { meta, record }| {
    let is_candidate = !record.ip.is_empty() && !record.has_ended() && meta.label(super::ROLE) != Some("executor");
    is_candidate.then(|| meta.key.namespace.to_string())
});

/// The host in `spark://CoarseGrainedScheduler@host:port`.
fn driver_host(executor: &Value) -> Option<&str> {
    let mut env = items(&executor["spec"]["containers"]).iter().flat_map(|container| items(&container["env"]));
    let url = text(&env.find(|variable| variable["name"] == "SPARK_DRIVER_URL")?["value"]);
    Some(url.split_once('@')?.1.rsplit_once(':')?.0.trim_matches(['[', ']']))
}

impl<'a> Inquiry<'a> {
    pub(super) fn driver_of(&self, executor: &Value) -> Asking<Option<&'a Value>> {
        let owner = items(&executor["metadata"]["ownerReferences"]).iter().find(|owner| owner["kind"] == "Pod");
        let name = match (owner, driver_host(executor)) {
            (Some(owner), _) => Some(text(&owner["name"])),
            (None, Some(host)) => self.pod_at(host)?,
            (None, None) => None,
        };
        Ok(name.map(|name| self.read(kind::POD, name)).transpose()?.filter(|driver| !driver.is_null()))
    }

    /// `None` unless exactly one pod answers there. Pods on the host's network share an address.
    fn pod_at(&self, host: &str) -> Asking<Option<&'a str>> {
        let only = |is_it: &dyn Fn(&Object<Pod>) -> bool| {
            let mut found = self.view.indexed(&BY_ADDRESS, &self.key.namespace).filter(|pod| is_it(pod));
            found.next().filter(|_| found.next().is_none()).map(|pod| &*pod.meta.key.name)
        };
        if host.parse::<std::net::IpAddr>().is_ok() {
            return Ok(only(&|pod| pod.record.ip == host));
        }
        let first = host.split('.').next().unwrap_or_default();
        let by_name = only(&|pod| *pod.meta.key.name == *first || pod.record.ip.replace(['.', ':'], "-") == first);
        if by_name.is_some() || first.is_empty() {
            return Ok(by_name);
        }
        // Either `service…`, or `hostname.service…` for a pod whose hostname is not its name.
        for service in host.split('.').take(2).filter(|name| !name.is_empty()) {
            let selector = LabelSelector::equal_to(&self.read(kind::SERVICE, service)?["spec"]["selector"]);
            if !selector.is_empty() {
                return Ok(only(&|pod| selector.matches(&pod.meta.labels)));
            }
        }
        Ok(None)
    }
}
