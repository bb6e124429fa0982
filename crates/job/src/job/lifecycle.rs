//! Which phase comes next. One pass takes at most one action, so that each is stored before it is acted on.

use oarlock_core::pod::{self, Phase as PodPhase};
use oarlock_core::problem::summary;
use oarlock_core::time::after;
use oarlock_core::{Request, Severity, SignedDuration, kind};

use super::actions::{Cause, SUSPENDED};
use super::pass::{AT_A_TIME, Pass, PodRef, slot};
use super::status::Phase;
use super::{KIND, indexes, validate};
use crate::spec::Action;

impl<'a> Pass<'a> {
    pub(super) fn advance(&mut self) {
        let evicted = if self.phase().is_live() { self.find_evicted() } else { Vec::new() };
        self.count_pods();
        self.enter(self.phase());
        if self.obey_command() {
            return;
        }
        let is_suspension = self.stored.state.reason == SUSPENDED;
        match self.phase() {
            Phase::Pending | Phase::Running => self.live(&evicted),
            Phase::Restarting => self.restart(),
            Phase::Aborting | Phase::Aborted if is_suspension && !self.spec.suspend => {
                self.act(Action::ResumeJob, &Cause::new("Resumed", "spec.suspend is false"));
            }
            Phase::Aborting => self.wind_down(Phase::Aborted),
            Phase::Completing => self.wind_down(Phase::Completed),
            Phase::Terminating => self.wind_down(Phase::Terminated),
            phase => {
                self.wind_down(phase);
                self.expire();
            }
        }
    }

    fn live(&mut self, evicted: &[(&'a str, u32)]) {
        let problems = validate(self.subject);
        let now = self.now();
        match summary(&problems, Severity::Warning) {
            Some(warnings) => self.status.set_condition("FieldsIgnored", true, "NoEffect", &warnings, now),
            None => self.status.conditions.retain(|entry| entry.name != "FieldsIgnored"),
        }
        let errors = summary(&problems, Severity::Error);
        // How a run ended comes first: a suspension must not turn a finished run into one to repeat.
        if errors.is_none() && (self.apply_policies(evicted) || self.conclude()) {
            return;
        }
        if self.spec.suspend {
            return self.act(Action::AbortJob, &Cause::new(SUSPENDED, "nothing runs until spec.suspend is false"));
        }
        if let (Some(start), Some(seconds)) = (self.status.start_time, self.spec.active_deadline_seconds)
            && self.has_reached(after(start, SignedDuration::from_secs(seconds)))
        {
            return self.end(Phase::Failed, "DeadlineExceeded", &format!("it was active for longer than {seconds} s"));
        }
        if let Some(errors) = errors {
            return self.say(false, "InvalidSpec", &errors);
        }

        let started =
            |task| [PodPhase::Running, PodPhase::Succeeded, PodPhase::Failed].map(|phase| self.count(task, phase));
        let started: u32 = self.spec.tasks.iter().flat_map(started).sum();
        self.enter(if started >= self.spec.min_available { Phase::Running } else { Phase::Pending });
        let is_unwanted = |pod: PodRef| slot(pod).is_none_or(|slot| !self.current.contains_key(&slot));
        let unwanted = self.pods.iter().copied().filter(|pod| is_unwanted(pod)).collect();
        self.delete(unwanted);
        self.provision(evicted);
    }

    /// Returns whether the Job has ended.
    fn conclude(&mut self) -> bool {
        let (spec, tasks) = (self.spec, &self.spec.tasks);
        let total = |phase| tasks.iter().map(|task| self.count(task, phase)).sum::<u32>();
        let (succeeded, failed) = (total(PodPhase::Succeeded), total(PodPhase::Failed));
        let startable: u32 =
            tasks.iter().filter(|task| self.awaited_by(task).is_none()).map(|task| task.replicas).sum();
        if spec.min_success.is_none_or(|enough| succeeded < enough)
            && (succeeded + failed < startable || startable == 0)
        {
            return false;
        }
        let are_tasks_binding = spec.min_available >= tasks.iter().map(|task| task.minimum()).sum();
        let short_task =
            tasks.iter().find(|task| are_tasks_binding && self.count(task, PodPhase::Succeeded) < task.minimum());
        let blocked = tasks.iter().find_map(|task| Some((task, self.awaited_by(task)?)));
        let needed = spec.min_success.unwrap_or(0).max(spec.min_available);
        let failure = match (blocked, short_task) {
            _ if spec.min_success.is_some_and(|enough| succeeded >= enough) => None,
            (Some((task, awaited)), _) => {
                Some(("DependencyFailed", format!("task {} can't start without {awaited}", task.name)))
            }
            _ if succeeded < needed => {
                Some(("PodsFailed", format!("{succeeded} pods succeeded, and it needs {needed}")))
            }
            (_, Some(task)) => {
                Some(("PodsFailed", format!("task {} needs {} pods to succeed", task.name, task.minimum())))
            }
            _ => None,
        };
        self.enter(Phase::Running);
        match failure {
            Some((reason, message)) => {
                let example = self
                    .current
                    .values()
                    .find(|pod| pod.record.phase == PodPhase::Failed)
                    .map(|pod| how_it_failed(pod));
                self.end(
                    Phase::Failed,
                    reason,
                    &[Some(message), example].into_iter().flatten().collect::<Vec<_>>().join("; "),
                );
            }
            None => self.end(Phase::Completed, "Completed", &format!("{succeeded} pods succeeded")),
        }
        true
    }

    fn delete(&mut self, pods: Vec<PodRef>) {
        let live = pods.into_iter().filter(|pod| pod.meta.deleting.is_none());
        self.after_status.push(live.take(AT_A_TIME).map(|pod| Request::delete(kind::POD, &pod.meta)).collect());
    }

    fn restart(&mut self) {
        let some: Vec<_> =
            self.stored.restarting_pods.iter().map(|(task, spelled)| (task, indexes::parse(spelled))).collect();
        let is_among =
            |(task, index): (&str, u32)| some.iter().any(|(name, indexes)| *name == task && indexes.contains(&index));
        let is_past = |pod: &PodRef| {
            let (version, retry) = pod.record.scheduling.job_run;
            version < self.stored.version || (retry < self.stored.retry_count && slot(pod).is_some_and(is_among))
        };
        let past: Vec<_> = self.pods.iter().copied().filter(is_past).collect();
        if !past.is_empty() {
            return self.delete(past);
        }
        // After a partial restart the group stays, and the Job does not queue again.
        if let Some(group) = self.group().filter(|_| some.is_empty()) {
            return self.after_status.push(vec![Request::delete(kind::VOLCANO_POD_GROUP, &group.meta)]);
        }
        self.status.restarting_pods.clear();
        self.enter(Phase::Pending);
    }

    /// Removes all but the finished pods, and then enters `last`.
    fn wind_down(&mut self, last: Phase) {
        let live: Vec<_> = self.pods.iter().copied().filter(|pod| !pod.record.has_ended()).collect();
        if live.is_empty() {
            self.enter(last);
            self.describe_end();
        }
        self.delete(live);
        self.remove_support();
    }

    pub(super) fn end(&mut self, phase: Phase, reason: &str, message: &str) {
        self.stop_all(phase);
        self.say(false, reason, message);
        self.describe_end();
    }

    fn describe_end(&mut self) {
        let (phase, now, state) = (self.phase(), self.now(), self.status.state.clone());
        if phase.is_final() {
            let name = if phase == Phase::Completed { "Complete" } else { "Failed" };
            let reason = if state.reason.is_empty() { format!("{phase:?}") } else { state.reason };
            self.status.set_condition(name, true, &reason, &state.message, now);
            let took = state.last_transition_time.unwrap_or(now).duration_since(self.meta.created);
            if self.status.running_duration.is_empty() {
                self.status.running_duration = format!("{}s", took.as_secs().max(0));
            }
        }
    }

    fn expire(&mut self) {
        if let (Some(ended), Some(seconds)) =
            (self.stored.state.last_transition_time, self.spec.ttl_seconds_after_finished)
            && self.phase().is_final()
            && self.has_reached(after(ended, SignedDuration::from_secs(seconds.into())))
            && self.status == *self.stored
            && !crate::flow::awaits_result(self.subject, self.view)
            && !crate::cron::awaits_result(self.subject, self.view)
        {
            self.after_status = vec![vec![Request::delete_if_unchanged(KIND, self.meta)]];
        }
    }
}

pub fn how_it_failed(pod: PodRef) -> String {
    let exits = pod.record.containers.iter().filter_map(pod::Container::exit);
    let name = &pod.meta.key.name;
    match (&pod.record.failure, exits.max_by_key(|exit| exit.code != 0)) {
        (Some(cause), _) => format!("pod {name} failed: {}: {}", cause.reason, cause.message),
        (None, Some(exit)) => format!("pod {name} exited with code {} ({})", exit.code, exit.cause.reason),
        (None, None) => format!("pod {name} failed"),
    }
}
