//! From a decision to bound pods: volumes first, then all binds at once.

use oarlock_core::engine::Settled;
use oarlock_core::time::after;
use oarlock_core::{Key, Request, SignedDuration, Timestamp, View};

use super::attempt::Placement;
use super::wait::{Wait, Wake};
use super::{Purpose, Scheduler, metrics};
use crate::placement::{PodRef, Preparation};

/// As in kube-scheduler.
const VOLUME_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
const PAUSE: SignedDuration = SignedDuration::from_secs(2);

/// Pods that have nodes, and are bound together once all their volumes are.
pub struct Batch {
    gang: Key,
    placement: Placement,
    until: Timestamp,
    open_writes: usize,
}

impl Scheduler {
    /// Returns how many pods got nodes.
    pub(super) fn commit(&mut self, key: &Key, placement: Placement) -> usize {
        let (count, now) = (placement.len(), self.now);
        self.end_promise(key);
        let books = self.books(key);
        let created = books.gang.group.as_ref().filter(|_| !books.gang.has_started()).map(|group| group.meta.created);
        for (pod, node) in &placement {
            books.gang.change(pod, |member| member.assumed = Some(node.clone()));
        }
        (books.wait, books.claiming) = (None, None);
        self.orders.samples.extend(metrics::placement(created, &placement, now));
        let id = self.batches.last_key_value().map_or(0, |(id, _)| id + 1);
        self.batches
            .insert(id, Batch { gang: key.clone(), placement, until: after(now, VOLUME_TIMEOUT), open_writes: 0 });
        self.happened.insert(Wake::Neighbours);
        self.post(key);
        self.make_ready(key);
        // Its place in line is given up there.
        self.touched.insert(key.clone());
        count
    }

    pub(super) fn send_batches(&mut self, view: &View) {
        for (id, mut batch) in std::mem::take(&mut self.batches) {
            if batch.open_writes > 0 || self.prepare(id, &mut batch, view) {
                self.batches.insert(id, batch);
            }
        }
    }

    fn is_assumed(&self, gang: &Key, pod: &PodRef) -> bool {
        self.gangs.get(gang).and_then(|books| books.gang.member(pod)).is_some_and(|member| member.assumed.is_some())
    }

    /// Returns whether the batch is still to be bound.
    fn prepare(&mut self, id: u64, batch: &mut Batch, view: &View) -> bool {
        let (mut writes, mut awaited) = (Vec::new(), None);
        for (pod, _) in &batch.placement {
            let preparation = match self.is_assumed(&batch.gang, pod) {
                true => self.snapshot.preparation(pod),
                false => Preparation::ChooseAgain(format!("pod {} is gone", pod.meta.key.name)),
            };
            match preparation {
                Preparation::Ready => {}
                Preparation::Write(requests) => writes.extend(requests),
                Preparation::Wait(what) if self.now < batch.until => awaited = Some(what),
                Preparation::Wait(why) | Preparation::ChooseAgain(why) => {
                    self.abandon(batch, Wait::new("VolumeBinding", why).until(after(self.now, PAUSE)));
                    return false;
                }
            }
        }
        if writes.is_empty() && awaited.is_none() {
            batch.placement.iter().for_each(|(pod, node)| self.bind(&batch.gang, pod, node));
            return false;
        }
        if let Some(what) = awaited {
            self.put_to_sleep(&batch.gang, Wait::new("VolumeBinding", what).until(batch.until));
        }
        // Pods can share a claim.
        writes.sort_by(|a, b| a.target.cmp(&b.target));
        writes.dedup_by(|a, b| a.target == b.target);
        batch.open_writes = writes.len();
        for write in writes {
            self.orders.requests.push((self.tickets.issue(Purpose::Prepare { batch: id }), write.at_version_in(view)));
        }
        true
    }

    fn bind(&mut self, gang: &Key, pod: &PodRef, node: &str) {
        let ticket = self.tickets.issue(Purpose::Bind { gang: gang.clone(), pod: pod.clone() });
        self.orders.requests.push((ticket, Request::bind(&pod.meta, node)));
    }

    fn abandon(&mut self, batch: &Batch, setback: Wait) {
        batch.placement.iter().for_each(|(pod, _)| self.unassume(&batch.gang, pod, setback.clone()));
    }

    fn unassume(&mut self, gang: &Key, pod: &PodRef, setback: Wait) {
        if self.is_assumed(gang, pod) {
            self.snapshot.remove(&pod.meta.uid);
            let books = self.books(gang);
            books.gang.change(pod, |member| member.assumed = None);
            books.setback = Some(setback);
            self.touched.insert(gang.clone());
            self.happened.insert(Wake::Room);
        }
    }

    pub(super) fn settle_preparation(&mut self, id: u64, outcome: Settled) {
        let Some(mut batch) = self.batches.remove(&id) else { return };
        batch.open_writes -= 1;
        if let Settled::Refused(refusal) = outcome {
            self.abandon(&batch, Wait::new("VolumeBinding", refusal.to_string()).until(refusal.retry_at));
        }
        self.batches.insert(id, batch);
    }

    pub(super) fn settle_bind(&mut self, gang: &Key, pod: &PodRef, outcome: Settled) {
        let setback = match outcome {
            Settled::Done(_) => return,
            // It may have got through, so the pod keeps its room.
            Settled::Failed { .. } => {
                let node = self.snapshot.node_of(&pod.meta.uid).filter(|_| self.is_assumed(gang, pod)).cloned();
                return node.into_iter().for_each(|node| self.bind(gang, pod, &node));
            }
            Settled::Stale(_) => {
                Wait::new("BindFailed", "a pod changed as it was bound".into()).until(after(self.now, PAUSE))
            }
            Settled::Refused(refusal) => Wait::new("BindFailed", refusal.to_string()).until(refusal.retry_at),
        };
        self.orders.samples.push(metrics::attempt("error"));
        self.unassume(gang, pod, setback);
    }
}
