//! Which of a gang's pods go together: those that it needs next, and those that it can spare.

use std::collections::BTreeMap;

use oarlock_core::gang::PodGroup;

use super::{Gang, Seat};
use crate::placement::PodRef;

/// The position of a `subGroupPolicy`, and the values of its keys.
type SubGroupId<'a> = (usize, Vec<Option<&'a str>>);

fn sub_group<'a>(group: &PodGroup, pod: &'a PodRef) -> Option<SubGroupId<'a>> {
    let at = group.sub_groups.iter().position(|policy| policy.selector.matches(&pod.meta.labels))?;
    Some((at, group.sub_groups[at].keys.iter().map(|key| pod.meta.label(key)).collect()))
}

/// Pods that get nodes together: one alone, or those that complete a subgroup of this policy.
struct Unit<'a> {
    pods: Vec<&'a PodRef>,
    completes: Option<usize>,
}

/// What a gang lacks of its minimum.
struct Shortfall<'a> {
    members: u32,
    tasks: BTreeMap<&'a str, u32>,
    sub_groups: Vec<u32>,
}

impl Shortfall<'_> {
    fn is_particular(&self) -> bool {
        self.tasks.values().chain(&self.sub_groups).any(|count| *count > 0)
    }

    fn is_none(&self) -> bool {
        self.members == 0 && !self.is_particular()
    }

    fn calls_for(&self, unit: &Unit) -> bool {
        let is_short = |pod: &&PodRef| self.tasks.get(task(pod)).is_some_and(|count| *count > 0);
        unit.completes.is_some_and(|policy| self.sub_groups[policy] > 0) || unit.pods.iter().any(is_short)
    }

    fn take(&mut self, unit: &Unit) {
        let lower = |count: &mut u32| *count = count.saturating_sub(1);
        unit.completes.into_iter().for_each(|policy| lower(&mut self.sub_groups[policy]));
        for pod in &unit.pods {
            lower(&mut self.members);
            self.tasks.get_mut(task(pod)).map(lower);
        }
    }
}

fn task(pod: &PodRef) -> &str {
    pod.record.scheduling.task.as_deref().unwrap_or_default()
}

impl Gang {
    /// As in Volcano, these count for nothing if `minMember` is below their sum.
    fn task_minimums(&self) -> impl Iterator<Item = (&str, u32)> {
        let is_binding = |group: &&PodGroup| {
            group.min_task_member.values().map(|n| u64::from(*n)).sum::<u64>() <= group.min_member.into()
        };
        let tasks = self.rules().filter(is_binding).into_iter().flat_map(|group| &group.min_task_member);
        tasks.map(|(task, least)| (task.as_str(), *least))
    }

    /// Of each subgroup: how many members count, and which wait.
    fn sub_groups(&self) -> BTreeMap<SubGroupId<'_>, (u32, Vec<&PodRef>)> {
        let mut all = BTreeMap::<_, (u32, Vec<_>)>::new();
        let Some(group) = self.rules().filter(|group| !group.sub_groups.is_empty()) else { return all };
        for member in self.members() {
            let Some(id) = sub_group(group, &member.pod) else { continue };
            let (counted, waiting) = all.entry(id).or_default();
            *counted += u32::from(member.counts());
            waiting.extend((member.seat() == Seat::Waiting).then_some(&member.pod));
        }
        all
    }

    fn shortfall(&self) -> Shortfall<'_> {
        let counted = |task: &str| self.tally.by_task.get(task).copied().unwrap_or(0);
        let policies = self.rules().map_or(&[][..], |group| &group.sub_groups);
        let mut sub_groups: Vec<_> = policies.iter().map(|policy| policy.min_count).collect();
        for ((at, _), (counted, _)) in self.sub_groups() {
            sub_groups[at] = sub_groups[at].saturating_sub((counted >= policies[at].size).into());
        }
        Shortfall {
            members: self.minimum().saturating_sub(self.tally.count(Seat::Placed) + self.tally.count(Seat::Succeeded)),
            tasks: self.task_minimums().map(|(task, least)| (task, least.saturating_sub(counted(task)))).collect(),
            sub_groups,
        }
    }

    pub fn is_short(&self) -> bool {
        !self.shortfall().is_none()
    }

    fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        let sub_groups = self.sub_groups();
        self.waiting().filter_map(move |pod| {
            let alone = Some(Unit { pods: vec![pod], completes: None });
            let Some((group, id)) = self.rules().and_then(|group| Some((group, sub_group(group, pod)?))) else {
                return alone;
            };
            let (counted, waiting) = &sub_groups[&id];
            match group.sub_groups[id.0].size.saturating_sub(*counted) as usize {
                0 => alone,
                missing => {
                    let pods = waiting.get(..missing).filter(|pods| pods[0].meta.uid == pod.meta.uid)?;
                    Some(Unit { pods: pods.to_vec(), completes: Some(id.0) })
                }
            }
        })
    }

    /// Offers waiting pods to `accept` until the minimum is met, or if it is met already or `one_by_one`, until it
    /// takes any. Returns whether that came about. `accept` takes all the pods of one offer, or none.
    pub fn offer(&self, one_by_one: bool, mut accept: impl FnMut(&[&PodRef]) -> bool) -> bool {
        let mut shortfall = self.shortfall();
        if one_by_one || shortfall.is_none() {
            return self.units().any(|unit| accept(&unit.pods));
        }
        if self.tally.count(Seat::Waiting) < shortfall.members {
            return false;
        }
        let mut units: Vec<_> = self.units().collect();
        // Where all of them are needed, their order is free, and the largest are the hardest to fit.
        if self.tally.count(Seat::Waiting) == shortfall.members {
            let size = |unit: &Unit| unit.pods[0].record.requests().dominant_share(&self.tally.wanted);
            units.sort_by(|a, b| size(b).total_cmp(&size(a)));
        }
        let mut others = Vec::new();
        for unit in units {
            if !shortfall.calls_for(&unit) {
                others.push(unit);
            } else if accept(&unit.pods) {
                shortfall.take(&unit);
            }
        }
        for unit in others {
            if !shortfall.is_particular() && shortfall.members > 0 && accept(&unit.pods) {
                shortfall.take(&unit);
            }
        }
        shortfall.is_none()
    }

    /// The pods on nodes that the minimum does not need, the first to go first. A Spark driver is never one.
    pub fn spare(&self) -> Vec<&PodRef> {
        let mut placed: Vec<_> = self.seated(Seat::Placed).collect();
        let is_executor = |pod: &PodRef| pod.meta.label("spark-role") == Some("executor");
        if placed.iter().any(|pod| is_executor(pod)) {
            placed.retain(|pod| is_executor(pod));
        }
        placed.retain(|pod| self.rules().is_none_or(|group| sub_group(group, pod).is_none()));
        placed.sort_by_cached_key(|pod| std::cmp::Reverse(super::turn(pod)));

        let counted = self.tally.count(Seat::Placed) + self.tally.count(Seat::Succeeded);
        let above = |(task, least): (_, u32)| (task, self.tally.by_task.get(task).unwrap_or(&0).saturating_sub(least));
        let mut spare_in_task: BTreeMap<&str, u32> = self.task_minimums().map(above).collect();
        placed.retain(|pod| {
            spare_in_task.get_mut(task(pod)).is_none_or(|n| std::mem::replace(n, n.saturating_sub(1)) > 0)
        });
        placed.truncate(counted.saturating_sub(self.minimum()) as usize);
        placed
    }
}
