//! Takes changes in, and notes whom they concern. The next step acts on that.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarlock_core::cache::{Stored, typed};
use oarlock_core::deployment::Deployment;
use oarlock_core::gang::{GroupPhase, PodGroup, Queue, SCHEDULER_NAMES};
use oarlock_core::object::Namespace;
use oarlock_core::pod::Pod;
use oarlock_core::priority::PriorityClass;
use oarlock_core::{Key, Object, Record, Ref};

use super::Scheduler;
use super::books::Standing;
use super::wait::Wake;
use crate::gang::{Member, Seat};
use crate::placement::PodRef;
use crate::records::{DisruptionBudget, ResourceQuota};

pub const VOLCANO_LABEL: (&str, &str) = ("app", "volcano-scheduler");

fn gang_of(pod: &PodRef) -> Option<Key> {
    let scheduling = &pod.record.scheduling;
    let name = scheduling.group.as_deref().filter(|_| SCHEDULER_NAMES.contains(&&*scheduling.scheduler))?;
    Some(pod.meta.key.sibling(name))
}

fn keep<K: Ord + Clone, V>(all: &mut BTreeMap<K, V>, key: &K, new: Option<V>) -> Option<V> {
    match new {
        Some(new) => all.insert(key.clone(), new),
        None => all.remove(key),
    }
}

impl Scheduler {
    pub(super) fn take_in(&mut self, Ref { kind, key }: &Ref, object: Option<&Arc<dyn Stored>>) {
        match *kind {
            kind if kind == Pod::KIND => self.observe_pod(key, object.and_then(typed)),
            kind if kind == PodGroup::KIND => self.observe_group(key, object.and_then(typed)),
            kind if kind == Queue::KIND => self.observe_queue(key, object.and_then(typed)),
            kind if kind == Deployment::KIND => self.observe_deployment(key, object.and_then(typed)),
            kind if kind == PriorityClass::KIND => {
                keep(&mut self.classes, &key.name, object.and_then(typed).map(|class| class.record));
                self.is_shaken = true;
            }
            kind if kind == DisruptionBudget::KIND => {
                keep(&mut self.budgets, key, object.and_then(typed));
                self.happened.insert(Wake::Room);
            }
            kind if kind == ResourceQuota::KIND => {
                keep(&mut self.quotas, key, object.and_then(typed));
                self.happened.insert(Wake::Room);
            }
            kind => {
                if self.snapshot.observe(kind, key, object) {
                    self.happened.insert(Wake::Cluster);
                    // Its labels can bring a namespace into the operator's scope.
                    self.is_shaken |= kind == Namespace::KIND;
                }
            }
        }
    }

    fn observe_pod(&mut self, key: &Key, new: Option<PodRef>) {
        let old = match &new {
            Some(new) => self.pods.insert(key.clone(), new.clone()),
            None => self.pods.remove(key),
        };
        let before = old.as_ref().and_then(|old| self.leave_gang(old));
        let was_on = old.as_ref().and_then(|old| self.snapshot.node_of(&old.meta.uid)).cloned();
        let is_same = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.meta.uid == new.meta.uid);
        if let Some(old) = old.as_ref().filter(|_| !is_same) {
            self.snapshot.remove(&old.meta.uid);
        }
        let is_on = new.as_ref().and_then(|pod| {
            self.take_seat(pod, before.filter(|_| is_same));
            self.snapshot.node_of(&pod.meta.uid).cloned()
        });

        let outline = |pod: &PodRef| {
            (&pod.record.scheduling.shape, &pod.meta.labels, pod.meta.deleting.is_some()) == {
                let old = old.as_ref().unwrap_or(pod);
                (&old.record.scheduling.shape, &old.meta.labels, old.meta.deleting.is_some())
            }
        };
        if is_same && was_on == is_on && new.as_ref().is_some_and(outline) {
            return;
        }
        if let Some(old) = old.filter(|_| was_on.is_some()) {
            // Another scheduler's pods count as part of the node.
            self.happened.insert(if gang_of(&old).is_some() { Wake::Room } else { Wake::Cluster });
        }
        self.happened.extend(is_on.map(|_| Wake::Neighbours));
    }

    fn leave_gang(&mut self, pod: &PodRef) -> Option<Member> {
        let gang = gang_of(pod)?;
        let member = self.books(&gang).gang.remove(&pod.meta.key.name);
        self.touched.insert(gang);
        member
    }

    fn take_seat(&mut self, pod: &PodRef, before: Option<Member>) {
        let (record, gang) = (&pod.record, gang_of(pod));
        let assumed = before.as_ref().and_then(|before| before.assumed.clone());
        let was_waiting = before.as_ref().is_some_and(|before| before.pod.record.node.is_empty());
        let is_surprise = was_waiting && !record.node.is_empty() && assumed.as_deref() != Some(&record.node);
        let member = Member {
            pod: pod.clone(),
            assumed: assumed.filter(|_| record.node.is_empty() && pod.meta.deleting.is_none()),
            is_evicted: before.as_ref().is_some_and(|before| before.is_evicted),
        };
        match (member.seat(), member.node(), &record.scheduling.nominated_node) {
            (Seat::Placed | Seat::Leaving, Some(node), _) => self.snapshot.add(pod, node),
            (Seat::Waiting, _, Some(node)) if gang.is_none() => self.snapshot.nominate(pod, node),
            _ => drop(self.snapshot.remove(&pod.meta.uid)),
        }
        let Some(gang) = gang else { return };
        let books = self.books(&gang);
        if member.seat() == Seat::Waiting && before.is_none_or(|before| before.seat() != Seat::Waiting) {
            books.welcome();
        }
        books.gang.insert(member);
        self.surprises.extend(is_surprise.then(|| (gang.clone(), pod.clone())));
        self.touched.insert(gang);
    }

    fn observe_group(&mut self, key: &Key, new: Option<Arc<Object<PodGroup>>>) {
        let is_loose = !self.options.policy.keeps_gangs;
        let books = self.books(key);
        let uid = |group: &Option<Arc<Object<PodGroup>>>| group.as_ref().map(|group| group.meta.uid.clone());
        // From then on the status only follows what is decided here.
        if uid(&books.gang.group) != uid(&new) {
            let phase = new.as_ref().and_then(|group| group.record.status.phase);
            books.has_run = matches!(phase, Some(GroupPhase::Running | GroupPhase::Unknown | GroupPhase::Completed));
            books.standing = match phase {
                None | Some(GroupPhase::Pending | GroupPhase::Completed) => Standing::Outside,
                Some(_) => Standing::Admitted,
            };
        } else if books
            .gang
            .group
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| old.record.queue != new.record.queue)
        {
            books.standing = Standing::Outside;
        }
        (books.gang.group, books.gang.is_loose) = (new, is_loose);
        self.touched.insert(key.clone());
    }

    fn observe_queue(&mut self, key: &Key, new: Option<Arc<Object<Queue>>>) {
        let rules = |queue: &Arc<Object<Queue>>| {
            (Queue { status: Default::default(), ..queue.record.clone() }, queue.meta.labels.clone())
        };
        let now = new.as_ref().map(rules);
        self.is_shaken |= keep(&mut self.queue_objects, &key.name, new).as_ref().map(rules) != now;
        self.reports.are_queues_stale = true;
    }

    fn observe_deployment(&mut self, key: &Key, new: Option<Arc<Object<Deployment>>>) {
        let (label, value) = VOLCANO_LABEL;
        let rival = new.filter(|found| {
            found.record.is_live && found.meta.label(label) == Some(value) && self.options.lookout.believes(&found.meta)
        });
        if rival.is_some() != self.rivals.contains_key(key) {
            keep(&mut self.rivals, key, rival.map(|rival| (rival.meta.clone(), false)));
            self.is_shaken = true;
        }
    }
}
