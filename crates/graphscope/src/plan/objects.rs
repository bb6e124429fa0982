//! Creates each object when its turn comes, and removes those of earlier runs.

use std::borrow::Cow;

use oarlock_core::time::after;
use oarlock_core::{Kind, Manifest, Meta, Ref, Request, SignedDuration, kind};
use serde_json::json;

use super::{Halt, Pass, Progress, wait};
use crate::layout::{COORDINATOR, ENGINE, ETCD, FRONTEND, REVISION_ANNOTATION, Step, run_of};

const KINDS_OF_A_RUN: [&Kind; 7] = [
    kind::ROLE_BINDING,
    kind::ROLE,
    kind::DEPLOYMENT,
    kind::STATEFUL_SET,
    kind::VOLCANO_POD_GROUP,
    kind::SERVICE,
    kind::CONFIG_MAP,
];

/// Somebody else's object is in no cache, so only a timer notices that it has gone.
pub(super) const FOREIGN_POLL: SignedDuration = SignedDuration::from_secs(5);
/// How long after its grace period a pod is taken to be on a node that is lost.
const LOST_AFTER: SignedDuration = SignedDuration::from_secs(60);

impl<'a> Pass<'a> {
    pub(super) fn converge(&mut self) -> Progress {
        let mut parts = self.layout.parts();
        let is_suspended = self.layout.spec.suspend;
        parts.retain(|(step, _)| !is_suspended || *step == Step::Address);
        let mut targets: Vec<_> = parts.iter().map(|(_, part)| part.target.clone()).collect();
        // Secrets are not watched. This one matters only when the engines are made.
        let has_engines = self.existing(&self.layout.target(kind::STATEFUL_SET, "gs-engine")).is_some();
        let secret = (self.has_member(ETCD) && !has_engines).then(|| self.layout.target(kind::SECRET, "gs-ssh"));
        targets.extend(secret.clone());
        let unseen = targets.iter().filter(|target| self.existing(target).is_none() && !self.view.asked(target));
        let mut unseen: Vec<_> = unseen.cloned().collect();
        // A StatefulSet says nothing when someone else's pod has the name that it needs.
        for component in [ENGINE, FRONTEND].into_iter().filter(|_| has_engines) {
            let pods = self.layout.pod_names(component).into_iter();
            let mut pods = pods.map(|name| Ref { kind: kind::POD, key: self.layout.meta.key.sibling(&name) });
            let missing = pods.find(|pod| self.view.asked(pod) || self.view.meta(pod).is_none());
            if let Some(pod) = missing {
                self.plan.wake(after(self.view.now, FOREIGN_POLL));
                unseen.extend((!self.view.asked(&pod)).then_some(pod));
            }
        }
        if !unseen.is_empty() {
            return Err(Halt::Ask(unseen));
        }

        let has_retired = self.retire();
        self.guard_role();
        self.claim_names(&targets, &parts[0].1)?;
        self.make(&parts, Step::Address);
        has_retired?;
        if is_suspended {
            return wait("Suspended", "spec.suspend is set");
        }

        self.make(&parts, Step::Etcd);
        let had_etcd = self.has_member(ETCD);
        self.enlist(ETCD, &self.deployment_pods("gs-etcd", ETCD)?)?;
        if !had_etcd {
            return wait("Starting", "etcd is ready, and the engines are next");
        }
        if secret.is_some_and(|secret| self.existing(&secret).is_none()) {
            self.plan.stage([Request::create(self.layout.secret(self.view.entropy()))]);
        }
        self.make(&parts, Step::Engines);
        self.enlist(ENGINE, &self.stateful_pods(ENGINE)?)?;
        self.require_ready(&self.stateful_pods(FRONTEND)?)?;
        self.make(&parts, Step::Coordinator);
        let coordinators = self.deployment_pods(COORDINATOR, COORDINATOR)?;
        self.enlist(COORDINATOR, &coordinators)?;
        let missing = parts.iter().find(|(_, part)| self.existing(&part.target).is_none());
        missing.map_or(Ok(()), |(_, part)| wait("Starting", &format!("{} does not exist yet", part.target)))
    }

    pub(super) fn existing(&self, target: &Ref) -> Option<Cow<'a, Meta>> {
        let cached = self.view.meta(target).map(Cow::Borrowed);
        cached.or_else(|| self.view.answer(target).map(|body| Cow::Owned(Meta::of(body))))
    }

    /// One stage for each object, so that a binding follows its Role, and pods their NetworkPolicy.
    fn make(&mut self, parts: &[(Step, Manifest)], step: Step) {
        for (_, wanted) in parts.iter().filter(|(of, _)| *of == step) {
            let Some(existing) = self.existing(&wanted.target) else {
                self.plan.stage([Request::create(wanted.clone())]);
                continue;
            };
            let annotations = &wanted.body["metadata"]["annotations"];
            let revision = annotations[REVISION_ANNOTATION].as_str();
            if revision.is_some() && revision != existing.annotation(REVISION_ANNOTATION) {
                let patch = json!({"metadata": {"annotations": annotations}, "spec": wanted.body["spec"]});
                self.plan.stage([Request::patch(wanted.target.kind, &existing, patch)]);
            }
        }
    }

    /// Removes what earlier runs left, and waits until it is gone.
    fn retire(&mut self) -> Progress {
        let (view, run) = (self.view, self.status.run);
        let is_old = |object: &Meta| run_of(object).is_some_and(|of| of < run);
        let owned = KINDS_OF_A_RUN.iter().flat_map(|kind| view.owned(kind, self.layout.meta).map(|it| (*kind, it)));
        let old: Vec<_> = owned.filter(|(_, object)| is_old(object)).collect();
        let standing = old.iter().filter(|(_, object)| object.deleting.is_none());
        self.plan.stage(standing.map(|(kind, object)| Request::delete(kind, object)));

        // They hold nothing that lasts, and a StatefulSet can't reuse a name until its pod is gone.
        let pods: Vec<_> = self.own_pods().map(|pod| &pod.meta).collect();
        for (pod, lost_at) in pods.iter().filter_map(|pod| Some((pod, after(pod.deleting?, LOST_AFTER)))) {
            if lost_at <= view.now {
                self.plan.stage([Request::delete_at_once(kind::POD, pod)]);
            } else {
                self.plan.wake(lost_at);
            }
        }
        let mut left = old.into_iter().chain(pods.into_iter().filter(|pod| is_old(pod)).map(|pod| (kind::POD, pod)));
        left.next().map_or(Ok(()), |(kind, object)| {
            wait("Stopping", &format!("{} {} is still there from the last run", kind.name, object.key.name))
        })
    }

    /// RBAC goes by name. So the coordinator loses its binding whenever one of the names that lead from it to a pod
    /// is not held by this cluster.
    fn guard_role(&mut self) {
        let has_named_pods = [ENGINE, FRONTEND].iter().all(|component| self.stateful_pods(component).is_ok());
        let own = |kind| {
            self.existing(&self.layout.target(kind, COORDINATOR)).filter(|object| object.is_owned_by(self.layout.meta))
        };
        let is_sound = has_named_pods && own(kind::ROLE).is_some() && own(kind::SERVICE_ACCOUNT).is_some();
        let binding = own(kind::ROLE_BINDING).filter(|binding| !is_sound && run_of(binding) == Some(self.status.run));
        self.plan.stage(binding.map(|binding| Request::delete(kind::ROLE_BINDING, &binding)));
    }
}
