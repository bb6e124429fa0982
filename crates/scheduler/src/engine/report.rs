//! Writes what each gang is doing to its group and its waiting pods, once that has changed.

use std::collections::BTreeSet;

use oarlock_core::engine::Settled;
use oarlock_core::gang::{GroupCondition, GroupPhase, GroupStatus, PodGroup};
use oarlock_core::pod::Cause;
use oarlock_core::time::{after, whole_seconds};
use oarlock_core::{Event, Key, Object, Record, Ref, Request, SignedDuration, Timestamp, View, kind};
use serde_json::json;

use super::books::Books;
use super::{Purpose, Scheduler};
use crate::gang::Seat;

/// Most waits are over sooner than this, and are then never written.
const DELAY: SignedDuration = SignedDuration::from_secs(1);
const AT_A_TIME: usize = 64;

#[derive(Default)]
pub struct Reports {
    due: BTreeSet<(Timestamp, Key)>,
    noted: BTreeSet<Key>,
    urgent: BTreeSet<Key>,
    writing: BTreeSet<Ref>,
    pub are_queues_stale: bool,
    pub queues_due: Option<Timestamp>,
}

impl Reports {
    pub fn note(&mut self, gang: &Key, now: Timestamp) {
        if self.noted.insert(gang.clone()) {
            self.due.insert((after(now, DELAY), gang.clone()));
        }
    }

    pub fn hurry(&mut self, gang: &Key) {
        self.urgent.insert(gang.clone());
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        let gangs = self.due.first().filter(|_| self.writing.len() < AT_A_TIME);
        gangs.map(|(at, _)| *at).into_iter().chain(self.queues_due).min()
    }
}

fn status_of(books: &Books, group: &Object<PodGroup>, now: Timestamp) -> GroupStatus {
    let (phase, tally) = (books.phase(), &books.gang.tally);
    let condition = |name: &str, reason: &str, message: &str| {
        let stored = group.record.status.holding(name);
        GroupCondition {
            name: name.to_owned(),
            status: "True".to_owned(),
            reason: reason.to_owned(),
            message: Cause::new(reason, message).message,
            transition_id: String::new(),
            last_transition_time: stored.and_then(|stored| stored.last_transition_time).or(Some(whole_seconds(now))),
        }
    };
    let wait = books.wait.as_ref().filter(|_| phase != GroupPhase::Completed);
    let wait = wait.filter(|_| phase != GroupPhase::Running || tally.count(Seat::Waiting) > 0);
    let is_scheduled = matches!(phase, GroupPhase::Running | GroupPhase::Completed);
    let ignored = oarlock_core::problem::summary(&group.record.problems, oarlock_core::Severity::Warning);
    let conditions = [
        is_scheduled.then(|| condition(GroupCondition::SCHEDULED, "tasks in gang are ready to be scheduled", "")),
        wait.map(|wait| condition(GroupCondition::UNSCHEDULABLE, wait.reason, &wait.message)),
        ignored.map(|warnings| condition("FieldsIgnored", "NoEffect", &warnings)),
    ];
    GroupStatus {
        phase: Some(phase),
        running: tally.running,
        succeeded: tally.count(Seat::Succeeded),
        failed: tally.count(Seat::Failed),
        conditions: conditions.into_iter().flatten().collect(),
    }
}

impl Scheduler {
    pub(super) fn report(&mut self, view: &View) {
        for key in std::mem::take(&mut self.reports.urgent) {
            self.report_group(&key, view, true);
        }
        while self.reports.writing.len() < AT_A_TIME
            && self.reports.due.first().is_some_and(|(at, _)| *at <= self.now)
            && let Some((_, key)) = self.reports.due.pop_first()
        {
            self.reports.noted.remove(&key);
            self.report_group(&key, view, false);
            self.report_pods(&key, view);
        }
        self.report_queues(view);
    }

    /// Does nothing while a write to the same object is under way. When that ends, the report is made again.
    pub(super) fn write(&mut self, gang: Option<&Key>, request: Request, is_urgent: bool) -> bool {
        let is_free = self.reports.writing.insert(request.target.clone());
        if is_free {
            let ticket = self.tickets.issue(Purpose::Report { gang: gang.cloned(), target: request.target.clone() });
            let lane = if is_urgent { &mut self.orders.requests } else { &mut self.orders.extras };
            lane.push((ticket, request));
        }
        is_free
    }

    fn report_group(&mut self, key: &Key, view: &View, is_urgent: bool) {
        let Some(books) = self.gangs.get(key).filter(|books| books.is_ours) else { return };
        let Some(group) = view.get::<PodGroup>(key) else { return };
        let status = status_of(books, group, self.now);
        if status == group.record.status {
            return;
        }
        let reason = |status: &GroupStatus| status.holding(GroupCondition::UNSCHEDULABLE).map(|it| it.reason.clone());
        let news = books
            .wait
            .as_ref()
            .filter(|_| reason(&status).is_some() && reason(&status) != reason(&group.record.status));
        let event = news.map(|wait| Event::warning(wait.reason, &wait.message));
        let mut patch = json!({"status": status});
        patch["status"]["conditions"] = json!(status.conditions);
        if self.write(Some(key), Request::patch(PodGroup::KIND, &group.meta, patch), is_urgent) {
            self.orders.events.extend(event.map(|event| (group.reference(), group.meta.uid.clone(), event)));
        }
    }

    fn report_pods(&mut self, key: &Key, view: &View) {
        let Some(books) = self.gangs.get(key).filter(|books| books.is_ours) else { return };
        let Some(wait) = &books.wait else { return };
        let preparing = books.gang.members().filter(|it| it.assumed.is_some() && wait.reason == "VolumeBinding");
        let requests = books.gang.waiting().chain(preparing.map(|member| &member.pod)).filter_map(|pod| {
            let (reason, message) = wait.of_pod(pod);
            let cause = Cause::new(reason, message);
            let mut promised = books.promise.iter().flat_map(|promise| &promise.placement);
            let node = promised.find(|(it, _)| it.meta.uid == pod.meta.uid).map(|(_, node)| &**node);
            if pod.record.unscheduled.as_deref() == Some(&cause)
                && pod.record.scheduling.nominated_node.as_deref() == node
            {
                return None;
            }
            let mut condition =
                json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": cause.message});
            if pod.record.unscheduled.is_none() {
                condition["lastTransitionTime"] = json!(whole_seconds(self.now));
            }
            let status = json!({"conditions": [condition], "nominatedNodeName": node});
            Some(Request::patch_status(kind::POD, &pod.meta, status).at_version_in(view))
        });
        for request in requests.take(AT_A_TIME).collect::<Vec<_>>() {
            self.write(Some(key), request, false);
        }
    }

    pub(super) fn settle_report(&mut self, gang: Option<Key>, target: &Ref, outcome: &Settled) {
        self.reports.writing.remove(target);
        let from = if let Settled::Refused(refusal) = outcome { refusal.retry_at } else { self.now };
        match gang {
            Some(gang) => self.reports.note(&gang, from),
            None => self.reports.queues_due = Some(after(from, DELAY)),
        }
    }
}
