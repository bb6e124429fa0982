//! One run of the planner: what it knows, and the status and plan that it builds up.

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::metric::{Sample, Shape};
use oarlock_core::pod::{self, Cause, Pod};
use oarlock_core::time::whole_seconds;
use oarlock_core::{Event, Index, Key, Kind, Meta, Object, Plan, Ref, Request, Timestamp, View, json};

use super::status::{Phase, Status};
use super::{Job, NAME_LABEL, indexes};
use crate::spec::{JobSpec, Task};

pub const PODS: Index<Pod> =
    Index::new("job", |pod| Some(pod.meta.key.sibling(pod.meta.label(NAME_LABEL)?).to_string()));
/// Creates, deletes or reads in one plan, so that one large Job holds up no other.
pub const AT_A_TIME: usize = 128;

pub type PodRef<'a> = &'a Object<Pod>;

/// A pod's task and index.
pub fn slot(pod: PodRef<'_>) -> Option<(&str, u32)> {
    Some((pod.record.scheduling.task.as_deref()?, pod.meta.key.name.rsplit('-').next()?.parse().ok()?))
}

pub struct Pass<'a> {
    pub subject: &'a Object<Job>,
    pub meta: &'a Meta,
    pub spec: &'a JobSpec,
    pub stored: &'a Status,
    pub view: &'a View<'a>,
    /// All that the Job owns, of any run.
    pub pods: Vec<PodRef<'a>>,
    /// Those that the spec wants and that belong to the present run, by task and index.
    pub current: BTreeMap<(&'a str, u32), PodRef<'a>>,
    pub created: BTreeMap<String, BTreeSet<u32>>,
    pub status: Status,
    pub plan: Plan,
    /// Live reads, which must be answered before anything is decided.
    pub questions: Vec<Ref>,
    /// What the status will tell of once it has succeeded, in stages, and what the status must come before.
    pub before_status: Vec<Vec<Request>>,
    pub after_status: Vec<Vec<Request>>,
}

impl<'a> Pass<'a> {
    pub fn new(subject: &'a Object<Job>, view: &'a View<'a>) -> Self {
        let Object { meta, record: Job { spec, status, .. } } = subject;
        let mut pass = Self {
            subject,
            meta,
            spec,
            stored: status,
            view,
            pods: Vec::new(),
            current: BTreeMap::new(),
            created: status
                .created_pods
                .iter()
                .map(|(task, spelled)| (task.clone(), indexes::parse(spelled)))
                .collect(),
            status: status.clone(),
            plan: Plan::default(),
            questions: Vec::new(),
            before_status: Vec::new(),
            after_status: Vec::new(),
        };
        view.indexed(&PODS, &meta.key.to_string()).for_each(|pod| pass.add_pod(pod));
        pass
    }

    pub fn add_pod(&mut self, pod: PodRef<'a>) {
        if !pod.meta.is_owned_by(self.meta) {
            return;
        }
        self.pods.push(pod);
        let is_wanted = |(task, index): &(&str, u32)| self.spec.task(task).is_some_and(|task| *index < task.replicas);
        if let Some(slot) =
            slot(pod).filter(is_wanted).filter(|_| pod.record.scheduling.job_run.0 >= self.stored.version)
        {
            self.current.insert(slot, pod);
        }
    }

    pub fn run(mut self) -> Plan {
        self.advance();
        if !self.questions.is_empty() {
            return Plan {
                stages: vec![self.questions.into_iter().take(AT_A_TIME).map(Request::get).collect()],
                ..Plan::default()
            };
        }
        let created = self.created.iter().filter(|(_, indexes)| !indexes.is_empty());
        self.status.created_pods = created.map(|(task, set)| (task.clone(), indexes::spell(set))).collect();
        self.announce();
        let status = (self.status != *self.stored).then(|| Request::status(self.subject, json::encode(&self.status)));
        for stage in self.before_status.into_iter().chain([status.into_iter().collect()]).chain(self.after_status) {
            self.plan.stage(stage);
        }
        self.plan
    }

    fn announce(&mut self) {
        let Some(phase) = self.status.state.phase.filter(|phase| Some(*phase) != self.stored.state.phase) else {
            return;
        };
        let (name, help, event): (_, _, fn(&'static str, String) -> Event) = match phase {
            Phase::Completed => ("volcano_job_completed_phase_count", "Jobs that completed.", Event::normal),
            Phase::Failed => ("volcano_job_failed_phase_count", "Jobs that failed.", Event::warning),
            Phase::Restarting => ("volcano_job_retry_counts", "Restarts and resumes of Jobs.", Event::warning),
            _ => return,
        };
        self.plan.samples.push(Sample::new(name, help, Shape::Counter, 1.0).label("queue_name", &*self.spec.queue));
        self.plan.events.push(event("ExecuteAction", format!("the Job is {phase:?}: {}", self.status.state.message)));
    }

    /// The counts cover the pods that were kept too.
    pub fn count_pods(&mut self) {
        let status = &mut self.status;
        let mut counts = [0; 6];
        let mut by_task = BTreeMap::<String, super::TaskCounts>::new();
        for pod in &self.pods {
            if pod.meta.deleting.is_some() {
                counts[5] += 1;
                continue;
            }
            counts[pod.record.phase as usize] += 1;
            let task = by_task.entry(pod.record.scheduling.task.clone().unwrap_or_default()).or_default();
            *task.phase.entry(format!("{:?}", pod.record.phase)).or_default() += 1;
        }
        // Finished pods are collected in the end, and the result should outlast them.
        let is_history = self.stored.state.phase.is_some_and(Phase::is_final)
            && status.pending + status.running + status.terminating == 0;
        if !is_history {
            [status.pending, status.running, status.succeeded, status.failed, status.unknown, status.terminating] =
                counts;
            (status.task_status_count, status.min_available) = (by_task, self.spec.min_available);
        }
    }

    pub fn phase(&self) -> Phase {
        self.status.state.phase.unwrap_or(Phase::Pending)
    }

    pub fn now(&self) -> Timestamp {
        whole_seconds(self.view.now)
    }

    pub fn enter(&mut self, phase: Phase) {
        self.status.enter(phase, self.now());
    }

    pub fn say(&mut self, is_progressing: bool, reason: &str, message: &str) {
        let (Cause { reason, message }, now) = (Cause::new(reason, message), self.now());
        self.status.set_condition("Progressing", is_progressing, &reason, &message, now);
        (self.status.state.reason, self.status.state.message) = (reason, message);
    }

    /// Whether `time` has come. If not, the plan wakes then.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        if self.view.now < time {
            self.plan.wake(time);
        }
        self.view.now >= time
    }

    pub fn target(&self, kind: &'static Kind, name: &str) -> Ref {
        Ref { kind, key: self.meta.key.sibling(name) }
    }

    pub fn pod_key(&self, task: &Task, index: u32) -> Key {
        self.meta.key.sibling(&format!("{}-{}-{index}", self.meta.key.name, task.name))
    }

    /// Whether the view holds the server's own answer about `target`. If not, the plan asks for it.
    pub fn has_asked(&mut self, target: &Ref) -> bool {
        self.questions.extend((!self.view.asked(target)).then(|| target.clone()));
        self.view.asked(target)
    }

    pub fn pods_of(&self, task: &'a Task) -> impl Iterator<Item = PodRef<'a>> {
        let pods = self.current.range((&*task.name, 0)..=(&*task.name, u32::MAX)).map(|(_, pod)| *pod);
        pods.filter(|pod| pod.meta.deleting.is_none())
    }

    pub fn count(&self, task: &'a Task, phase: pod::Phase) -> u32 {
        self.pods_of(task).filter(|pod| pod.record.phase == phase).count() as u32
    }
}
