//! Which state comes next. One pass makes at most one step, so that every state is stored before it is acted on.

use oarlock_core::problem::summary;
use oarlock_core::time::after;
use oarlock_core::{Request, Severity, SignedDuration};

use super::pass::{Pass, Standing, has_role, run_of};
use super::retry::Ending;
use super::status::{COMPLETE, EDIT_REFUSED, FAILED, FIELDS_IGNORED, State};
use crate::spec::SPARK_APPLICATION;
use crate::submit::Application;
use crate::validate;

/// The part of a fingerprint that names how it was computed.
fn scheme(fingerprint: &str) -> Option<&str> {
    fingerprint.split_once(':').map(|(scheme, _)| scheme)
}

impl Pass<'_> {
    pub(super) fn advance(&mut self) {
        let (limits, mut problems) = self.options.limits.overridden_by(self.meta);
        self.limits = limits;
        if scheme(&self.status.spec_fingerprint) != scheme(&self.record.fingerprint) {
            self.take_over();
        }
        let edit = self.record.spec.as_deref().filter(|_| self.record.fingerprint != self.status.spec_fingerprint);
        if let Some(spec) = edit {
            problems = validate::application(&Application { meta: self.meta, spec }, self.settings);
        }
        let refusal = summary(&problems, Severity::Error);
        match refusal.as_ref().filter(|_| self.state().is_some() || edit.is_some()) {
            Some(message) => self.status.conditions.set(EDIT_REFUSED, true, "Invalid", message, self.view.now),
            None => self.status.conditions.remove(EDIT_REFUSED),
        }

        // How a run ended comes first: a suspension must not turn a finished run into one to repeat.
        let before = self.state();
        self.conclude_run();
        if self.state() != before {
            return;
        }
        if edit.is_some() && refusal.is_none() {
            self.accept_edit();
        } else if self.record.suspend && !before.is_some_and(|state| state.is_terminal() || is_suspension(state)) {
            self.interrupt(State::Suspending, "Suspended");
            self.progress("Suspending", "the driver is being stopped");
        } else if !self.write_off_abandoned(before.is_none_or(submits_next)) {
            self.step();
        }
    }

    /// Picks up a status that Kubeflow's operator wrote, or none. A missing fingerprint is no edit.
    fn take_over(&mut self) {
        self.status.spec_fingerprint.clone_from(&self.record.fingerprint);
        let Some(state) = self.state() else { return };
        // Kubeflow's operator drops fields that it does not know, the run number too.
        let current = self.pods.iter().filter(|pod| self.standing(&pod.meta) == Standing::Current);
        self.status.run_number = current.map(|pod| run_of(&pod.meta)).fold(self.status.run_number, u64::max);
        if state.is_terminal() {
            return self.describe_end(state);
        }
        let failed_at = self.status.termination_time.take().or(self.status.last_submission_attempt_time);
        if matches!(state, State::Failing | State::SubmissionFailed) && self.status.next_retry_time.is_none() {
            self.status.consecutive_failures = 1;
            self.schedule_retry(failed_at.unwrap_or(self.now()), false);
        }
    }

    fn conclude_run(&mut self) {
        match self.state() {
            Some(state) if state.is_active() => self.follow_driver(),
            Some(State::Succeeding) if !self.reruns_after_success() => self.finish(State::Completed),
            Some(State::Failing | State::SubmissionFailed) if self.status.next_retry_time.is_none() => {
                self.finish(State::Failed);
            }
            _ => {}
        }
    }

    fn step(&mut self) {
        match self.state() {
            None | Some(State::SubmissionFailed | State::PendingRerun | State::Resuming) => self.submit(),
            Some(State::Submitted | State::Running | State::Unknown) => {}
            Some(State::Succeeding | State::Invalidating) => self.rerun(),
            Some(State::Failing) => {
                if self.is_retry_due() {
                    self.rerun();
                }
            }
            Some(State::Suspending) => {
                if self.is_last_driver_gone() {
                    self.enter(State::Suspended);
                    self.wait("Suspended", "nothing runs until spec.suspend is false");
                }
            }
            Some(State::Suspended) if self.record.suspend => {
                self.wait("Suspended", "nothing runs until spec.suspend is false");
            }
            Some(State::Suspended) => {
                self.enter(State::Resuming);
                self.progress("Resuming", "a new driver is about to be submitted");
            }
            Some(State::Completed | State::Failed) => self.expire(),
        }
    }

    fn accept_edit(&mut self) {
        match self.state() {
            // Nothing has run since the last interruption, so there is nothing to invalidate.
            None | Some(State::Suspending | State::Suspended) => self.status.next_retry_time = None,
            Some(_) => {
                self.interrupt(State::Invalidating, "SpecEdited");
                self.progress("SpecEdited", "the spec was edited, so the application runs again");
            }
        }
        let status = &mut self.status;
        status.spec_fingerprint.clone_from(&self.record.fingerprint);
        (status.submission_attempts, status.execution_attempts) = (0, 0);
        (status.consecutive_failures, status.disruption_retries) = (0, 0);
        (status.last_submission_attempt_time, status.termination_time) = (None, None);
        [COMPLETE, FAILED, FIELDS_IGNORED].into_iter().for_each(|condition| status.conditions.remove(condition));
    }

    /// Ends whatever is going on, at the user's wish.
    fn interrupt(&mut self, state: State, reason: &str) {
        if self.state().is_some_and(State::is_active) {
            let driver =
                self.pods.iter().find(|pod| has_role(pod, "driver") && self.standing(&pod.meta) == Standing::Current);
            self.record_attempt(&Ending::of(driver.copied(), reason, ""));
        }
        self.leave_run(state);
    }

    fn rerun(&mut self) {
        self.leave_run(State::PendingRerun);
        self.progress("Restarting", "a new driver is submitted once the last one is gone");
    }

    /// Clears what described the last run. The driver's name stays until its pod is known to be gone.
    fn leave_run(&mut self, state: State) {
        self.enter(state);
        self.status.application_state.error_message.clear();
        self.status.spark_application_id.clear();
        self.status.executor_state.clear();
        self.status.next_retry_time = None;
    }

    fn finish(&mut self, state: State) {
        self.enter(state);
        self.status.termination_time = Some(self.now());
        self.describe_end(state);
    }

    fn describe_end(&mut self, state: State) {
        let (condition, usual) = if state == State::Completed { (COMPLETE, "Completed") } else { (FAILED, "Error") };
        let last = self.status.attempts.last().filter(|last| last.submission_id == self.status.submission_id);
        let reason = last.map_or(usual, |last| &last.reason).to_owned();
        let message = self.status.application_state.error_message.clone();
        self.status.conditions.set(condition, true, &reason, &message, self.view.now);
        self.wait(&reason, &message);
    }

    fn expire(&mut self) {
        if let (Some(ended), Some(seconds)) = (self.status.termination_time, self.record.time_to_live)
            && self.has_reached(after(ended, SignedDuration::from_secs(seconds)))
            && self.status == self.record.status
        {
            self.plan.stage([Request::delete_if_unchanged(SPARK_APPLICATION, self.meta)]);
        }
    }
}

fn submits_next(state: State) -> bool {
    matches!(state, State::SubmissionFailed | State::PendingRerun | State::Resuming)
}

fn is_suspension(state: State) -> bool {
    matches!(state, State::Suspending | State::Suspended)
}
