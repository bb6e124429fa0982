//! Keeps the queues' statuses true, and the two queues that always exist in place.

use oarlock_core::deployment::Deployment;
use oarlock_core::gang::{DEFAULT_QUEUE, GroupPhase, Queue, QueueState, QueueStatus, ROOT_QUEUE};
use oarlock_core::problem::show_warnings;
use oarlock_core::resources::Resources;
use oarlock_core::time::after;
use oarlock_core::{Event, Key, Manifest, Record, Ref, Request, SignedDuration, Timestamp, View};
use serde_json::json;

use super::Scheduler;
use crate::queues::Entry;

/// The totals of a busy queue change all the time.
const PERIOD: SignedDuration = SignedDuration::from_secs(2);

fn status_of(entry: &Entry, stored: &QueueStatus, now: Timestamp) -> QueueStatus {
    let mut conditions = stored.conditions.clone();
    match &entry.barrier {
        Some(cause) => conditions.set(QueueStatus::READY, false, &cause.reason, &cause.message, now),
        None => conditions.set(QueueStatus::READY, true, "Open", "", now),
    }
    show_warnings(&mut conditions, &entry.spec.problems, now);
    let count = |phase: GroupPhase| entry.groups[phase as usize];
    let has_work = entry.groups.iter().sum::<u32>() > count(GroupPhase::Completed);
    let spelled = |amounts: &Resources| serde_json::from_value(amounts.to_json()).unwrap_or_default();
    QueueStatus {
        state: Some(match entry.barrier.as_ref().map(|cause| &*cause.reason) {
            None => QueueState::Open,
            Some("QueueInvalid") if !entry.spec.is_closed => QueueState::Unknown,
            Some(_) if has_work => QueueState::Closing,
            Some(_) => QueueState::Closed,
        }),
        allocated: spelled(&entry.total.allocated),
        reserved: spelled(&entry.total.reserved),
        deserved: spelled(&entry.deserved),
        pending: count(GroupPhase::Pending),
        inqueue: count(GroupPhase::Inqueue),
        running: count(GroupPhase::Running),
        unknown: count(GroupPhase::Unknown),
        completed: count(GroupPhase::Completed),
        conditions,
    }
}

impl Scheduler {
    pub(super) fn report_queues(&mut self, view: &View) {
        self.greet_rivals();
        if std::mem::take(&mut self.reports.are_queues_stale) {
            let is_missing = !self.queue_objects.contains_key(DEFAULT_QUEUE);
            self.reports.queues_due.get_or_insert(if is_missing { self.now } else { after(self.now, PERIOD) });
        }
        if self.reports.queues_due.take_if(|due| *due <= self.now).is_none() {
            return;
        }
        self.queues.divide(self.snapshot.allocatable(), self.options.policy.sharing);
        let is_missing = |name: &&str| self.rivals.is_empty() && !self.queue_objects.contains_key(*name);
        let mut requests: Vec<_> = ([ROOT_QUEUE, DEFAULT_QUEUE].into_iter().filter(is_missing))
            .map(|name| json!({"metadata": {"name": name}, "spec": {"parent": (name != ROOT_QUEUE).then_some(ROOT_QUEUE)}}))
            .map(|queue| (Request::create(Manifest::new(Queue::KIND, oarlock_core::json::encode(&queue))), true))
            .collect();
        for (_, entry) in self.queues.iter().filter(|(_, entry)| self.serves_queue(&entry.name)) {
            let Some(queue) = view.get::<Queue>(&Key::new("", &entry.name)) else { continue };
            let status = status_of(entry, &queue.record.status, self.now);
            requests.extend((status != queue.record.status).then(|| (Request::status(queue, json!(status)), false)));
        }
        for (request, is_urgent) in requests {
            self.write(None, request, is_urgent);
        }
    }

    fn greet_rivals(&mut self) {
        for (key, (meta, is_told)) in self.rivals.iter_mut().filter(|(_, (_, is_told))| !is_told) {
            *is_told = true;
            let message = "Oarlock leaves the scheduler name volcano to this Deployment; to hand over, scale it to 0";
            let rival = Ref { kind: Deployment::KIND, key: key.clone() };
            self.orders.events.push((rival, meta.uid.clone(), Event::normal("LeftToVolcano", message)));
        }
    }
}
