//! What a policy's or a Command's action does to the status. The pods follow once that is stored.

use std::collections::BTreeSet;

use oarlock_core::{Event, Request};

use super::indexes;
use super::pass::Pass;
use super::status::Phase;
use crate::command;
use crate::spec::{Action, Task};

pub const SUSPENDED: &str = "Suspended";

pub struct Cause<'a> {
    pub reason: String,
    pub message: String,
    pub task: Option<&'a Task>,
    pub index: Option<u32>,
}

impl Cause<'_> {
    pub fn new(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), message: message.to_owned(), task: None, index: None }
    }
}

impl Pass<'_> {
    pub(super) fn act(&mut self, action: Action, cause: &Cause) {
        let is_aborted = matches!(self.phase(), Phase::Aborting | Phase::Aborted);
        let is_open = self.phase().is_live() || self.phase() == Phase::Restarting;
        match action {
            Action::ResumeJob if is_aborted && !self.spec.suspend => {
                self.status.start_time = None;
                self.stop_all(Phase::Restarting);
            }
            Action::TerminateJob if is_open || is_aborted => self.stop_all(Phase::Terminating),
            Action::AbortJob if is_open => self.stop_all(Phase::Aborting),
            Action::CompleteJob if is_open => self.stop_all(Phase::Completing),
            Action::RestartJob | Action::RestartTask | Action::RestartPartition | Action::RestartPod
                if self.phase().is_live() =>
            {
                return self.retry(action, cause);
            }
            _ => return,
        }
        self.say(action == Action::ResumeJob, &cause.reason, &cause.message);
    }

    /// Puts every pod in the past.
    pub(super) fn stop_all(&mut self, phase: Phase) {
        self.enter(phase);
        self.status.version = self.status.version.saturating_add(1);
        self.status.timers.clear();
        self.status.restarting_pods.clear();
        self.created.clear();
    }

    fn retry(&mut self, action: Action, cause: &Cause) {
        self.status.retry_count = self.status.retry_count.saturating_add(1);
        let (count, most) = (self.status.retry_count, self.spec.max_retry);
        if count >= most {
            return self.end(Phase::Failed, "RetriesExhausted", &format!("{}, and maxRetry is {most}", cause.message));
        }
        self.say(true, &cause.reason, &format!("{}; {action:?}, for run {} of {most}", cause.message, count + 1));
        let Some(task) = cause.task.filter(|_| action != Action::RestartJob) else {
            return self.stop_all(Phase::Restarting);
        };
        let is_hit = |index: &u32| match (action, cause.index) {
            (Action::RestartPod, Some(culprit)) => *index == culprit,
            (Action::RestartPartition, Some(culprit)) => task.partition_of(*index) == task.partition_of(culprit),
            _ => true,
        };
        let hit: BTreeSet<_> = (0..task.replicas).filter(is_hit).collect();
        self.created.entry(task.name.clone()).or_default().retain(|index| !hit.contains(index));
        self.status.timers.retain(|key, _| !hit.iter().any(|index| key.ends_with(&format!("/{}/{index}", task.name))));
        self.status.restarting_pods = [(task.name.clone(), indexes::spell(&hit))].into();
        self.enter(Phase::Restarting);
    }

    /// Carries out the oldest Command, exactly once: it is deleted after a status has named it. Returns whether there
    /// was a new one.
    pub(super) fn obey_command(&mut self) -> bool {
        let commands: Vec<_> = self.view.indexed(&command::BY_TARGET, &command::bucket(self.meta)).collect();
        let done = commands.iter().find(|command| command.meta.uid.as_str() == self.stored.last_command);
        let Some(command) = done.or(commands.first()) else { return false };
        if done.is_none() {
            self.status.last_command = command.meta.uid.to_string();
            let (name, order) = (&command.meta.key.name, &command.record);
            let cause = Cause::new(
                "CommandIssued",
                format!("Command {name} said {}. {} {}", order.action, order.reason, order.message).trim(),
            );
            let before = self.phase();
            Action::named(&order.action).into_iter().for_each(|action| self.act(action, &cause));
            self.plan.events.push(match self.phase() == before {
                true => Event::warning(
                    "CommandIgnored",
                    format!("{} It has no effect on a Job that is {before:?}.", cause.message),
                ),
                false => Event::normal("CommandIssued", cause.message),
            });
        }
        self.after_status.push(vec![Request::delete(command::KIND, &command.meta)]);
        done.is_none()
    }
}
