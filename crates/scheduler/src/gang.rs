//! A group and the pods that name it, with running totals, so that one pod's change costs the same in any gang.
//!
//! This module knows nothing of nodes or queues.

mod selection;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarlock_core::gang::PodGroup;
use oarlock_core::pod::Phase;
use oarlock_core::resources::Resources;
use oarlock_core::{Object, Timestamp};

use crate::placement::{NodeName, PodRef};

#[derive(Clone)]
pub struct Member {
    pub pod: PodRef,
    /// The node that it was given, until the watch shows it bound.
    pub assumed: Option<NodeName>,
    /// It was told to go, and the watch may not show that yet.
    pub is_evicted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    /// It has scheduling gates, or was deleted before it had a node.
    Absent,
    Waiting,
    Placed,
    /// It still takes up its node, and no longer counts for its gang.
    Leaving,
    Succeeded,
    Failed,
}

impl Member {
    pub fn node(&self) -> Option<&str> {
        Some(&*self.pod.record.node).filter(|node| !node.is_empty()).or(self.assumed.as_deref())
    }

    pub fn seat(&self) -> Seat {
        let is_going = self.is_evicted || self.pod.meta.deleting.is_some();
        match (self.pod.record.phase, self.node()) {
            (Phase::Succeeded, _) => Seat::Succeeded,
            (Phase::Failed, _) => Seat::Failed,
            (_, Some(_)) if is_going => Seat::Leaving,
            (_, Some(_)) => Seat::Placed,
            (_, None) if is_going || !self.pod.record.scheduling.gates.is_empty() => Seat::Absent,
            (_, None) => Seat::Waiting,
        }
    }

    fn counts(&self) -> bool {
        matches!(self.seat(), Seat::Placed | Seat::Succeeded)
    }
}

#[derive(Default)]
pub struct Tally {
    seats: [u32; 6],
    pub assumed: u32,
    pub running: u32,
    /// Members that count toward the minimum.
    by_task: BTreeMap<String, u32>,
    /// The requests of those on nodes.
    pub used: Resources,
    /// The requests of those that need no room kept for them: they have succeeded, or are gated.
    pub excused: Resources,
    pub wanted: Resources,
}

impl Tally {
    pub fn count(&self, seat: Seat) -> u32 {
        self.seats[seat as usize]
    }

    fn change(&mut self, member: &Member, by: i32) {
        let (seat, pod) = (member.seat(), &member.pod.record);
        let step = |count: &mut u32| *count = count.saturating_add_signed(by);
        step(&mut self.seats[seat as usize]);
        if member.assumed.is_some() {
            step(&mut self.assumed);
        }
        if pod.phase == Phase::Running {
            step(&mut self.running);
        }
        if let Some(task) = pod.scheduling.task.as_ref().filter(|_| member.counts()) {
            step(self.by_task.entry(task.clone()).or_default());
        }
        let sum = match seat {
            Seat::Placed | Seat::Leaving => &mut self.used,
            Seat::Succeeded | Seat::Absent => &mut self.excused,
            Seat::Waiting => &mut self.wanted,
            Seat::Failed => return,
        };
        if by > 0 { *sum += pod.requests() } else { *sum -= pod.requests() }
    }
}

/// By priority, then age. The length keeps `worker-2` ahead of `worker-10`.
type Turn = (Reverse<i32>, Timestamp, usize, Arc<str>);

fn turn(pod: &PodRef) -> Turn {
    (Reverse(pod.record.scheduling.priority), pod.meta.created, pod.meta.key.name.len(), pod.meta.key.name.clone())
}

#[derive(Default)]
pub struct Gang {
    pub group: Option<Arc<Object<PodGroup>>>,
    /// The group's minimum counts for nothing, as without the plugin `gang`.
    pub is_loose: bool,
    members: BTreeMap<Arc<str>, Member>,
    waiting: BTreeSet<Turn>,
    pub tally: Tally,
}

impl Gang {
    pub fn insert(&mut self, member: Member) {
        self.tally.change(&member, 1);
        self.waiting.extend((member.seat() == Seat::Waiting).then(|| turn(&member.pod)));
        self.members.insert(member.pod.meta.key.name.clone(), member);
    }

    pub fn remove(&mut self, name: &str) -> Option<Member> {
        let member = self.members.remove(name)?;
        self.tally.change(&member, -1);
        self.waiting.remove(&turn(&member.pod));
        Some(member)
    }

    /// Does nothing if the name has passed to another pod.
    pub fn change(&mut self, pod: &PodRef, change: impl FnOnce(&mut Member)) {
        if let Some(mut member) = self.member(pod).is_some().then(|| self.remove(&pod.meta.key.name)).flatten() {
            change(&mut member);
            self.insert(member);
        }
    }

    pub fn member(&self, pod: &PodRef) -> Option<&Member> {
        self.members.get(&pod.meta.key.name).filter(|member| member.pod.meta.uid == pod.meta.uid)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn seated(&self, seat: Seat) -> impl Iterator<Item = &PodRef> {
        self.members().filter(move |member| member.seat() == seat).map(|member| &member.pod)
    }

    /// In the order in which they get nodes.
    pub fn waiting(&self) -> impl Iterator<Item = &PodRef> + Clone {
        self.waiting.iter().map(|(.., name)| &self.members[name].pod)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn has_started(&self) -> bool {
        self.tally.count(Seat::Placed) > 0
    }

    pub fn minimum(&self) -> u32 {
        self.rules().map_or(1, |group| group.min_member.max(1))
    }

    fn rules(&self) -> Option<&PodGroup> {
        self.group.as_ref().filter(|_| !self.is_loose).map(|group| &group.record)
    }
}
