//! The events that hold of a Job now, and the policy that one of them sets off.

use oarlock_core::gang::GroupPhase;
use oarlock_core::pod::{Container, Phase, Pod};
use oarlock_core::time::{after, positive_duration};
use oarlock_core::{Ref, SignedDuration, Timestamp, kind};

use super::actions::Cause;
use super::lifecycle::how_it_failed;
use super::pass::Pass;
use crate::spec::{Action, JobEvent, Policy, Task};

/// More timers than this would all end in the same action anyway.
const TIMER_LIMIT: usize = 100;
/// How often to ask about a pod that has lost the label by which it is watched.
const POLL: SignedDuration = SignedDuration::from_secs(10);

struct Trigger<'a> {
    event: JobEvent,
    task: Option<&'a Task>,
    index: Option<u32>,
    exit_code: Option<i32>,
    /// Where the pod itself says since when the event holds. Otherwise the status has to remember.
    since: Option<Timestamp>,
    message: String,
}

impl<'a> Trigger<'a> {
    fn new(event: JobEvent, task: Option<&'a Task>, index: Option<u32>, message: String) -> Self {
        Self { event, task, index, exit_code: None, since: None, message }
    }

    fn timer(&self) -> String {
        let index = self.index.map(|index| format!("/{index}")).unwrap_or_default();
        format!("{:?}/{}{index}", self.event, self.task.map_or("", |task| &task.name))
    }

    fn sets_off(&self, policy: &Policy) -> bool {
        let is_named = policy.all_events().any(|event| event == self.event || event == JobEvent::Any);
        (is_named && (self.event != JobEvent::PodPending || timeout(policy).is_some()))
            || (policy.exit_code.is_some() && policy.exit_code == self.exit_code)
    }
}

fn timeout(policy: &Policy) -> Option<SignedDuration> {
    positive_duration(policy.timeout.as_deref()?).ok()
}

impl<'a> Pass<'a> {
    /// The pods that the status lists and that somebody else has deleted. Lists those that are new.
    pub(super) fn find_evicted(&mut self) -> Vec<(&'a str, u32)> {
        let (spec, mut evicted) = (self.spec, Vec::new());
        let mut created = std::mem::take(&mut self.created);
        for task in &spec.tasks {
            for index in
                created.remove(&task.name).unwrap_or_default().into_iter().filter(|index| *index < task.replicas)
            {
                if !self.current.contains_key(&(&*task.name, index)) {
                    let target = Ref { kind: kind::POD, key: self.pod_key(task, index) };
                    if let Some(pod) = self.has_asked(&target).then(|| self.view.get::<Pod>(&target.key)).flatten() {
                        self.add_pod(pod);
                        self.plan.wake(after(self.view.now, POLL));
                    }
                }
                if self.current.get(&(&*task.name, index)).is_none_or(|pod| pod.meta.deleting.is_some()) {
                    evicted.push((&*task.name, index));
                }
            }
        }
        for ((task, index), _) in self.current.iter().filter(|(_, pod)| pod.meta.deleting.is_none()) {
            self.created.entry((*task).to_owned()).or_default().insert(*index);
        }
        evicted
    }

    fn triggers(&self, evicted: &[(&str, u32)]) -> Vec<Trigger<'a>> {
        let mut triggers = Vec::new();
        for task in self.spec.tasks.iter().filter(|task| !task.policies.is_empty() || !self.spec.policies.is_empty()) {
            for index in 0..task.replicas {
                let about = |event, message| Trigger::new(event, Some(task), Some(index), message);
                let pod = self.current.get(&(&*task.name, index)).filter(|pod| pod.meta.deleting.is_none());
                let has_recovered =
                    pod.is_some_and(|pod| matches!(pod.record.phase, Phase::Running | Phase::Succeeded));
                let is_timed = || {
                    !self.stored.timers.is_empty()
                        && self.stored.timers.contains_key(&about(JobEvent::PodEvicted, String::new()).timer())
                };
                if !has_recovered && (evicted.contains(&(&task.name, index)) || is_timed()) {
                    triggers.push(about(
                        JobEvent::PodEvicted,
                        format!("pod {} was evicted or deleted", self.pod_key(task, index).name),
                    ));
                }
                match pod.map(|pod| (pod, pod.record.phase)) {
                    Some((pod, Phase::Failed)) => {
                        let first = pod.record.containers.iter().find(|container| !container.is_init);
                        let exit_code = first.and_then(Container::exit).map(|exit| exit.code);
                        triggers.push(Trigger { exit_code, ..about(JobEvent::PodFailed, how_it_failed(pod)) });
                    }
                    Some((pod, Phase::Pending)) => {
                        let pending =
                            about(JobEvent::PodPending, format!("pod {} is still pending", pod.meta.key.name));
                        triggers.push(Trigger { since: Some(pod.meta.created), ..pending });
                    }
                    _ => {}
                }
            }
            let restarts: u32 =
                self.pods_of(task).flat_map(|pod| &pod.record.containers).map(|container| container.restarts).sum();
            if restarts >= task.max_retry {
                let message = format!("the containers of task {} have restarted {restarts} times", task.name);
                triggers.push(Trigger::new(JobEvent::TaskFailed, Some(task), None, message));
            }
            if task.replicas > 0 && self.count(task, Phase::Succeeded) == task.replicas {
                triggers.push(Trigger::new(
                    JobEvent::TaskCompleted,
                    Some(task),
                    None,
                    format!("task {} has completed", task.name),
                ));
            }
        }
        if self.group().is_some_and(|group| group.record.status.phase == Some(GroupPhase::Unknown)) {
            triggers.push(Trigger::new(
                JobEvent::Unknown,
                None,
                None,
                "some pods run, and the others find no nodes".into(),
            ));
        }
        // When a master finishes, its workers often fail for that reason. After a pause, both are seen at once.
        triggers.sort_by_key(|trigger| self.policy_for(trigger).is_none_or(|policy| policy.action != "CompleteJob"));
        triggers
    }

    fn policy_for(&self, trigger: &Trigger<'a>) -> Option<&'a Policy> {
        let own = trigger.task.into_iter().flat_map(|task| &task.policies);
        own.chain(&self.spec.policies).find(|policy| trigger.sets_off(policy))
    }

    /// Returns whether an action was taken.
    pub(super) fn apply_policies(&mut self, evicted: &[(&'a str, u32)]) -> bool {
        self.status.timers.clear();
        let mut due = None;
        for trigger in self.triggers(evicted) {
            let Some(policy) = self.policy_for(&trigger) else { continue };
            let Some(action) = Action::named(&policy.action).filter(|action| *action != Action::ResumeJob) else {
                continue;
            };
            let since = trigger.since.or(self.stored.timers.get(&trigger.timer()).copied()).unwrap_or(self.now());
            let is_due = timeout(policy).is_none_or(|timeout| self.has_reached(after(since, timeout)));
            if is_due && due.is_none() {
                due = Some((action, trigger));
            } else if trigger.since.is_none()
                && (!is_due || trigger.event == JobEvent::PodEvicted)
                && self.status.timers.len() < TIMER_LIMIT
            {
                // An eviction that has to wait for another action would otherwise be forgotten.
                self.status.timers.insert(trigger.timer(), since);
            }
        }
        let Some((action, Trigger { event, task, index, message, .. })) = due else { return false };
        self.act(action, &Cause { reason: format!("{event:?}"), message, task, index });
        true
    }
}
