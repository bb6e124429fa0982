//! How an attempt ended, and whether and when another follows.

use oarlock_core::condition::MESSAGE_LIMIT;
use oarlock_core::names::clip;
use oarlock_core::pod::Pod;
use oarlock_core::time::{after, whole_seconds};
use oarlock_core::{Object, SignedDuration, Timestamp, backoff};

use super::driver::spark_container;
use super::pass::Pass;
use super::status::{AttemptRecord, State};
use crate::spec::{Restart, RestartPolicy};

const ATTEMPTS_KEPT: usize = 5;

pub struct Ending {
    pub reason: String,
    pub message: String,
    pub exit_code: Option<i32>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// The cluster ended the driver, through no fault of the application.
    pub is_disruption: bool,
}

impl Ending {
    /// With the times and exit code that the driver's pod gives, if there is one.
    pub fn of(driver: Option<&Object<Pod>>, reason: &str, message: &str) -> Self {
        let container = driver.and_then(|pod| spark_container(&pod.record));
        let exit = container.and_then(|container| container.exit());
        Self {
            reason: reason.to_owned(),
            message: clip(message, MESSAGE_LIMIT).into_owned(),
            exit_code: exit.map(|exit| exit.code),
            started: container.and_then(|container| container.started()),
            ended: exit.and_then(|exit| exit.finished),
            is_disruption: false,
        }
    }
}

impl Pass<'_> {
    fn restart_policy(&self) -> RestartPolicy {
        self.record.spec.as_ref().map(|spec| spec.restart_policy.clone()).unwrap_or_default()
    }

    pub(super) fn reruns_after_success(&self) -> bool {
        self.restart_policy().when == Restart::Always
    }

    /// Returns when the attempt ended.
    pub(super) fn record_attempt(&mut self, ending: &Ending) -> Timestamp {
        // The kubelet's clock may be off, in either direction.
        let submitted = self.status.last_submission_attempt_time;
        let ended = ending.ended.map_or(self.now(), |ended| ended.max(submitted.unwrap_or(ended)).min(self.now()));
        let attempts = &mut self.status.attempts;
        attempts.push(AttemptRecord {
            submission_id: self.status.submission_id.clone(),
            submission_time: submitted,
            start_time: ending.started,
            end_time: Some(ended),
            exit_code: ending.exit_code,
            reason: ending.reason.clone(),
            message: ending.message.clone(),
        });
        attempts.drain(..attempts.len().saturating_sub(ATTEMPTS_KEPT));
        ended
    }

    pub(super) fn succeed(&mut self, ending: &Ending) {
        self.record_attempt(ending);
        self.enter(State::Succeeding);
        self.status.consecutive_failures = 0;
        self.progress("DriverSucceeded", "the driver exited with code 0");
    }

    /// Enters `FAILING` or `SUBMISSION_FAILED`, with the time of the retry if there is to be one.
    pub(super) fn fail(&mut self, state: State, ending: &Ending) {
        let ended = self.record_attempt(ending);
        self.enter(state);
        self.status.application_state.error_message.clone_from(&ending.message);
        let ran_for = ending.started.map_or(SignedDuration::ZERO, |started| ended.duration_since(started));
        self.status.consecutive_failures = backoff::failures_in_a_row(self.status.consecutive_failures, ran_for);
        self.wait(&ending.reason, &ending.message);
        self.schedule_retry(ended, ending.is_disruption);
    }

    pub(super) fn schedule_retry(&mut self, failed_at: Timestamp, is_disruption: bool) {
        let (policy, status) = (self.restart_policy(), &mut self.status);
        let (attempts, retries, interval) = if status.state() == Some(State::SubmissionFailed) {
            (
                status.submission_attempts,
                policy.on_submission_failure_retries,
                policy.on_submission_failure_retry_interval,
            )
        } else {
            (status.execution_attempts, policy.on_failure_retries, policy.on_failure_retry_interval)
        };
        let is_on_own_budget = is_disruption && status.disruption_retries < self.limits.disruption_retries;
        status.disruption_retries += u32::from(is_on_own_budget);
        let spent = i64::from(attempts.saturating_sub(status.disruption_retries));
        let policy_allows = match policy.when {
            Restart::Always => true,
            Restart::OnFailure => retries.is_some_and(|retries| spent <= retries.into()),
            Restart::Never => false,
        };
        let interval = SignedDuration::from_secs(interval.unwrap_or(RestartPolicy::DEFAULT_INTERVAL_SECONDS));
        let due = whole_seconds(after(failed_at, backoff::delay(interval, status.consecutive_failures)));
        status.next_retry_time = (is_on_own_budget || policy_allows).then_some(due);
        if status.next_retry_time.is_some() {
            let message =
                format!("the next attempt is due at {due}, after: {}", status.application_state.error_message);
            self.wait("BackOff", &message);
        }
    }

    pub(super) fn is_retry_due(&mut self) -> bool {
        self.status.next_retry_time.is_none_or(|due| self.has_reached(due))
    }
}
