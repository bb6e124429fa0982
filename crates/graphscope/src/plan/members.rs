//! The pods that a session depends on.
//!
//! Graphs live in memory, spread over every engine pod, and a broken cluster often looks healthy: with a new etcd,
//! every pod stays ready and loading hangs. So the status lists the pods as they were when they became ready, and any
//! difference from that list starts a new run. It makes no difference whether the operator saw it happen.

use oarlock_core::deployment::Deployment;
use oarlock_core::pod::{self, Cause, Pod};
use oarlock_core::{Index, Object, Ref, kind};

use super::{Halt, Pass, Progress, wait};
use crate::layout::{CLUSTER_LABEL, COMPONENT_LABEL, COORDINATOR, ENGINE, ETCD, INSTANCE_LABEL, VINEYARD, run_of};
use crate::status::Member;

/// A Helm release's pods are here too.
pub(super) const PODS: Index<Pod> = Index::new("graphscope", |pod| {
    let is_graphscope = pod.meta.label(crate::layout::APP_LABEL.0) == Some(crate::layout::APP_LABEL.1);
    Some(pod.meta.key.sibling(pod.meta.label(INSTANCE_LABEL).filter(|_| is_graphscope)?).to_string())
});

/// The containers whose restart loses graphs, causes before effects.
const VITAL: [(&str, &str); 3] =
    [(VINEYARD, "VineyardRestarted"), (ENGINE, "EngineRestarted"), (COORDINATOR, "CoordinatorRestarted")];

fn is_alive(pod: &Object<Pod>) -> bool {
    pod.meta.deleting.is_none() && !pod.record.has_ended()
}

impl<'a> Pass<'a> {
    pub(super) fn has_member(&self, component: &str) -> bool {
        self.status.members.values().any(|member| member.component == component)
    }

    pub(super) fn instance_pods(&self) -> impl Iterator<Item = &'a Object<Pod>> + use<'a> {
        self.view.indexed(&PODS, &self.layout.meta.key.to_string())
    }

    pub(super) fn own_pods(&self) -> impl Iterator<Item = &'a Object<Pod>> + use<'a> {
        let name = &*self.layout.meta.key.name;
        self.instance_pods().filter(move |pod| pod.meta.label(CLUSTER_LABEL) == Some(name))
    }

    pub(super) fn follow_members(&mut self) -> Progress {
        let (mut present, mut gone, mut unsure) = (Vec::new(), Vec::new(), Vec::new());
        for (name, member) in &self.status.members {
            let target = Ref { kind: kind::POD, key: self.layout.meta.key.sibling(name) };
            match self.view.get::<Pod>(&target.key).filter(|pod| pod.meta.uid.as_str() == member.uid) {
                Some(pod) if is_alive(pod) => present.push((pod, member)),
                // The cache may be older than the status.
                None if !self.view.asked(&target) => unsure.push(target),
                _ => gone.push((name.clone(), member.component.clone())),
            }
        }
        if !unsure.is_empty() {
            return Err(Halt::Ask(unsure));
        }
        let lost = |component: &str, reason: &str| {
            let (name, _) = gone.iter().find(|(_, of)| of == component)?;
            Some(Cause::new(reason, &format!("pod {name} was deleted, evicted or lost")))
        };
        let restarted = VITAL.iter().find_map(|(container, reason)| {
            let (pod, _) = present.iter().find(|(pod, member)| {
                pod.record.container(container).map(|it| it.restarts) > member.restarts.get(*container).copied()
            })?;
            Some(Cause::new(reason, &format!("container {container} of pod {} restarted", pod.meta.key.name)))
        });
        // A coordinator that is killed leaves its graphs in vineyard for good. One that is stopped frees them.
        if let Some(cause) = lost(ETCD, "EtcdReplaced").or(lost(ENGINE, "EnginePodLost")).or(restarted) {
            self.start_anew(&cause);
        } else if let Some(cause) = lost(COORDINATOR, "CoordinatorReplaced") {
            self.note_loss(&cause);
            self.status.members.retain(|_, member| member.component != COORDINATOR);
        }
        Ok(())
    }

    /// Waits until all the pods are ready, and lists them as members.
    pub(super) fn enlist(&mut self, component: &str, pods: &[&Object<Pod>]) -> Progress {
        self.require_ready(pods)?;
        if !self.has_member(component) {
            self.status.members.extend(pods.iter().map(|Object { meta, record }| {
                let vital = VITAL.iter().filter_map(|(name, _)| record.container(name));
                let restarts = vital.map(|container| (container.name.clone(), container.restarts)).collect();
                (meta.key.name.to_string(), Member { component: component.into(), uid: meta.uid.to_string(), restarts })
            }));
        }
        Ok(())
    }

    pub(super) fn require_ready(&self, pods: &[&Object<Pod>]) -> Progress {
        let unready = || pods.iter().filter(|pod| !pod.record.is_ready || !is_alive(pod));
        // No engine is ready until all run, so the first that is not may only be waiting for another.
        if let Some((pod, cause)) = unready().find_map(|pod| Some((pod, pod::obstacle(pod, self.view)?))) {
            return wait(&cause.reason, &format!("pod {}: {}", pod.meta.key.name, cause.message));
        }
        unready().next().map_or(Ok(()), |pod| wait("Starting", &format!("pod {} is not ready", pod.meta.key.name)))
    }

    /// While the pod before it stops, a new one is not enough: both would talk to the engines.
    pub(super) fn deployment_pods(&self, prefix: &str, component: &str) -> Progress<Vec<&'a Object<Pod>>> {
        let is_current = |pod: &&Object<Pod>| {
            pod.meta.label(COMPONENT_LABEL) == Some(component) && run_of(&pod.meta) == Some(self.status.run)
        };
        let pods: Vec<_> = self.own_pods().filter(is_current).filter(|pod| !pod.record.has_ended()).collect();
        let key = self.layout.key(prefix);
        match self.view.get::<Deployment>(&key).and_then(|deployment| deployment.record.failure.as_deref()) {
            _ if !pods.is_empty() => Ok(pods),
            Some(failure) => wait("FailedCreate", &format!("Deployment {}: {failure}", key.name)),
            None => wait("Starting", &format!("Deployment {} has no pod yet", key.name)),
        }
    }

    /// Fails unless each name is held by a pod of this cluster's own StatefulSet.
    pub(super) fn stateful_pods(&self, component: &str) -> Progress<Vec<&'a Object<Pod>>> {
        let set = self.view.meta(&self.layout.target(kind::STATEFUL_SET, &format!("gs-{component}")));
        let set = set.filter(|set| set.is_owned_by(self.layout.meta) && run_of(set) == Some(self.status.run));
        let find = |name: String| match self.view.get::<Pod>(&self.layout.meta.key.sibling(&name)) {
            Some(pod) if set.is_some_and(|set| pod.meta.is_owned_by(set)) => Ok(pod),
            Some(pod) if pod.meta.label(CLUSTER_LABEL) != Some(&self.layout.meta.key.name) => {
                wait("NameTaken", &format!("pod {name} belongs to someone else: delete it, or use another name"))
            }
            _ => match set.and_then(|set| pod::newest_warning(set, self.view)) {
                Some(cause) => wait(&cause.reason, &cause.message),
                None => wait("Starting", &format!("pod {name} does not exist yet")),
            },
        };
        self.layout.pod_names(component).into_iter().map(find).collect()
    }
}
