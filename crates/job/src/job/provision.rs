//! Makes what a live Job lacks, says what it waits for, and removes its supporting objects at the end.

use oarlock_core::object::MANAGED_LABEL;
use oarlock_core::pod::{self, Cause, Phase, Pod};
use oarlock_core::time::after;
use oarlock_core::{Manifest, Meta, Ref, Request, SignedDuration, kind};
use serde_json::{Value, json};

use super::KIND;
use super::pass::{AT_A_TIME, Pass};
use super::plugins::Plugins;
use super::pod::claim_name;
use crate::spec::Task;

/// How often to ask about an object that no watch covers.
const POLL: SignedDuration = SignedDuration::from_secs(10);
/// On a supporting object: identifies the tasks and sizes that it was made for.
const SHAPE: &str = "oarlock.dev/fingerprint";

impl<'a> Pass<'a> {
    /// The task that this one waits for. Once it has pods, it waits for none.
    pub(super) fn awaited_by(&self, task: &'a Task) -> Option<&'a str> {
        let on = task.depends_on.as_ref().filter(|_| self.pods_of(task).next().is_none())?;
        let is_ready = |name: &&String| {
            self.spec.task(name).is_some_and(|other| {
                let ready =
                    self.pods_of(other).filter(|pod| pod.record.is_ready || pod.record.phase == Phase::Succeeded);
                ready.count() as u32 >= other.minimum()
            })
        };
        let is_enough = on.iteration == "any" && on.name.iter().any(|name| is_ready(&name));
        on.name.iter().find(|name| !is_enough && !is_ready(name)).map(String::as_str)
    }

    pub(super) fn provision(&mut self, evicted: &[(&str, u32)]) {
        let plugins = Plugins::of(self.spec, &"spec".into()).0;
        let startable = self.spec.tasks.iter().filter(|task| self.awaited_by(task).is_none());
        let slots = startable.flat_map(|task| (0..task.replicas).map(move |index| (task, index)));
        // An eviction is stored first, or after a crash the new pod would hide it.
        let missing = slots.filter(|(task, index)| {
            !self.current.contains_key(&(&*task.name, *index)) && !evicted.contains(&(&task.name, *index))
        });
        let mut missing: Vec<_> = missing.take(AT_A_TIME).collect();

        let mut obstacle = None;
        missing.retain(|(task, index)| match self.view.get::<Pod>(&self.pod_key(task, *index)) {
            Some(holder) if !holder.meta.is_owned_by(self.meta) => {
                obstacle = Some(Cause::new("NameTaken", &format!("Pod {} belongs to someone else", holder.meta.key)));
                false
            }
            holder => holder.is_none(),
        });
        let mut support: Vec<_> = self.group_write().into_iter().collect();
        let needs_support = !missing.is_empty();
        match self.support(&plugins, needs_support) {
            Ok(requests) => support.extend(requests),
            Err(cause) => obstacle = Some(cause),
        }
        if obstacle.is_some() {
            self.plan.wake(after(self.view.now, POLL));
        }
        if obstacle.is_some() || !self.group().is_some_and(|group| group.record.is_admitted()) {
            missing.clear();
        }
        let pods: Vec<_> =
            missing.iter().map(|(task, index)| Request::create(self.pod(task, *index, &plugins))).collect();

        let is_asked_for =
            |no: &&oarlock_core::Refusal| support.iter().chain(&pods).any(|request| request.target == no.target);
        if let Some(refusal) = self.view.refusals("").find(is_asked_for) {
            self.say(false, refusal.reason(), &format!("{refusal}; trying again at least every 30 s"));
            return self.after_status.extend([support, pods]);
        }
        for (task, index) in missing {
            self.created.entry(task.name.clone()).or_default().insert(index);
            self.status.pending += 1;
            *self
                .status
                .task_status_count
                .entry(task.name.clone())
                .or_default()
                .phase
                .entry("Pending".into())
                .or_default() += 1;
        }
        if !self.created.is_empty() {
            self.status.start_time.get_or_insert(oarlock_core::time::whole_seconds(self.view.now));
        }
        self.before_status.extend([support, pods]);
        match obstacle.or_else(|| self.hold_up()) {
            Some(cause) => self.say(false, &cause.reason, &cause.message),
            None => self.say(true, if self.phase() == super::Phase::Running { "Running" } else { "Starting" }, ""),
        }
    }

    fn hold_up(&self) -> Option<Cause> {
        let group =
            self.group().and_then(|group| group.record.waiting()).filter(|cause| cause.reason != "NotEnoughTasks");
        let stuck_pod = || {
            let mut unready = self.current.values().filter(|pod| !pod.record.is_ready && !pod.record.has_ended());
            unready.find_map(|pod| {
                let cause = pod::obstacle(pod, self.view)?;
                Some(Cause::new(&cause.reason, &format!("pod {}: {}", pod.meta.key.name, cause.message)))
            })
        };
        let dependency = || {
            let (task, awaited) = self.spec.tasks.iter().find_map(|task| Some((task, self.awaited_by(task)?)))?;
            Some(Cause::new(
                "DependsOn",
                &format!("task {} starts once task {awaited} is ready or has succeeded", task.name),
            ))
        };
        let timer = || {
            let (event, since) = self.status.timers.iter().min_by_key(|(_, since)| **since)?;
            Some(Cause::new(
                "PolicyTimeout",
                &format!("{event} holds since {since}; its policy acts when the timeout ends"),
            ))
        };
        let unadmitted = || {
            let is_waiting = self.group().is_none_or(|group| !group.record.is_admitted()) && self.current.is_empty();
            is_waiting.then(|| {
                Cause::new("Queued", &format!("no scheduler has admitted it to queue {} yet", self.spec.queue))
            })
        };
        group.or_else(stuck_pod).or_else(dependency).or_else(timer).or_else(unadmitted)
    }

    /// Whoever has that name. Kinds that are not watched are known only after they were asked for.
    fn holder(&self, target: &Ref) -> Option<Meta> {
        self.view.meta(target).cloned().or_else(|| self.view.answer(target).map(Meta::of))
    }

    /// The writes for claims and for the plugins' objects. What no watch covers is looked at only before new pods.
    fn support(&mut self, plugins: &Plugins, is_thorough: bool) -> Result<Vec<Request>, Cause> {
        let mut wanted = plugins.objects(self.meta, self.view.entropy());
        self.status
            .controlled_resources
            .extend(self.spec.plugins.keys().map(|name| (format!("plugin-{name}"), name.clone())));
        for volume in self.spec.volumes.iter().filter(|_| is_thorough) {
            let target = self.target(kind::PVC, &claim_name(self.meta, volume));
            match &volume.volume_claim {
                Some(spec) if volume.volume_claim_name.is_empty() => {
                    wanted.push((target, Box::new(|| json!({"spec": **spec}))))
                }
                _ if self.holder(&target).is_none() && self.has_asked(&target) => {
                    return Err(Cause::new("ClaimMissing", &format!("{target} does not exist")));
                }
                _ => {}
            }
        }
        let (mut requests, shape) = (Vec::new(), plugins.fingerprint());
        for (target, content) in wanted {
            if target.kind == kind::SECRET && !(is_thorough && self.has_asked(&target)) {
                continue;
            }
            let marked = |mut object: Value| {
                object["metadata"] = json!({"labels": {MANAGED_LABEL: "true"}, "annotations": {SHAPE: shape}});
                object
            };
            match self.holder(&target) {
                None => {
                    let mut object = marked(content());
                    let place = json!({"namespace": &*target.key.namespace, "name": &*target.key.name, "ownerReferences": [self.meta.controller_reference(KIND)]});
                    oarlock_core::patch::apply(&mut object["metadata"], &place);
                    requests.push(Request::create(Manifest::new(target.kind, object)));
                }
                Some(holder) if !holder.is_owned_by(self.meta) => {
                    return Err(Cause::new("NameTaken", &format!("{target} belongs to someone else")));
                }
                // Keys and claims stay as they were made, by Volcano too.
                Some(holder)
                    if holder.annotation(SHAPE) == Some(&shape) || [kind::SECRET, kind::PVC].contains(&target.kind) => {
                }
                Some(holder) => requests.push(Request::patch(target.kind, &holder, marked(content()))),
            }
        }
        Ok(requests)
    }

    pub(super) fn remove_support(&mut self) {
        let mut left: Vec<_> =
            self.group().map(|group| (kind::VOLCANO_POD_GROUP, group.meta.clone())).into_iter().collect();
        for kind in [kind::CONFIG_MAP, kind::SERVICE, kind::NETWORK_POLICY] {
            left.extend(self.view.owned(kind, self.meta).map(|meta| (kind, meta.clone())));
        }
        // Once the watched ones are gone, ask for the Secret, and for what Volcano made.
        if left.is_empty() && !self.stored.controlled_resources.is_empty() {
            for (target, _) in Plugins::of(self.spec, &"spec".into()).0.objects(self.meta, [0; 32]) {
                let holder = self.has_asked(&target).then(|| self.holder(&target)).flatten();
                left.extend(holder.filter(|holder| holder.is_owned_by(self.meta)).map(|holder| (target.kind, holder)));
            }
            self.status.controlled_resources.clear();
            return self.before_status.push(left.iter().map(|(kind, meta)| Request::delete(kind, meta)).collect());
        }
        let live = left.iter().filter(|(_, meta)| meta.deleting.is_none());
        self.after_status.push(live.map(|(kind, meta)| Request::delete(kind, meta)).collect());
    }
}
