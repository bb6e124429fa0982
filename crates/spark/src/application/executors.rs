//! The executors of the current run: their states, and the memory limit that Spark can't set.

use oarlock_core::pod::{self, Cause, Container, Phase, Pod};
use oarlock_core::{Event, Object, Request};
use serde_json::json;

use super::driver::spark_container;
use super::pass::{Pass, Standing, has_role};
use super::status::{ExecutorState, FIELDS_IGNORED, State};
use crate::{labels, submit};

/// Events and resizes in one plan. The rest of the resizes follow; the status has the rest of the changes.
const AT_A_TIME: usize = 32;
const RESIZE_REFUSED: &str = "ResizeRefused";

/// `None` for an executor that is being stopped, which is neither its success nor its failure.
fn state_of(executor: &Object<Pod>) -> Option<ExecutorState> {
    let exit = spark_container(&executor.record).and_then(Container::exit);
    let was_signalled = exit.is_none_or(|exit| matches!(exit.code, 137 | 143) && exit.cause.reason != "OOMKilled");
    let is_dismissed = (executor.meta.deleting.is_some() || executor.record.active_deadline == Some(1))
        && was_signalled
        && executor.record.disruption.is_none();
    match (exit.map(|exit| exit.code), executor.record.phase) {
        (Some(0), _) | (None, Phase::Succeeded) => Some(ExecutorState::Completed),
        (Some(_), _) | (None, Phase::Failed) => (!is_dismissed).then_some(ExecutorState::Failed),
        (None, Phase::Pending) => Some(ExecutorState::Pending),
        (None, Phase::Running) => Some(ExecutorState::Running),
        (None, Phase::Unknown) => Some(ExecutorState::Unknown),
    }
}

fn is_final(state: ExecutorState) -> bool {
    matches!(state, ExecutorState::Completed | ExecutorState::Failed)
}

fn event(executor: &Object<Pod>, state: ExecutorState) -> Event {
    let name = &executor.meta.key.name;
    match state {
        ExecutorState::Pending => Event::normal("SparkExecutorPending", format!("Executor {name} is pending")),
        ExecutorState::Running => Event::normal("SparkExecutorRunning", format!("Executor {name} is running")),
        ExecutorState::Completed => Event::normal("SparkExecutorCompleted", format!("Executor {name} completed")),
        ExecutorState::Unknown => Event::warning("SparkExecutorUnknown", format!("Executor {name} in unknown state")),
        ExecutorState::Failed => {
            let exit = spark_container(&executor.record).and_then(Container::exit);
            let (code, reason) = exit.map_or((-1, "Unknown"), |exit| (exit.code, &exit.cause.reason));
            let detail = executor.record.failure.as_ref().map_or("", |cause| &cause.message);
            let message =
                format!("Executor {name} failed with ExitCode: {code}, Reason: {reason}, Pod Message: {detail}");
            Event::warning("SparkExecutorFailed", message)
        }
    }
}

impl<'a> Pass<'a> {
    fn executors(&self) -> Vec<&'a Object<Pod>> {
        let is_current =
            |pod: &&Object<Pod>| has_role(pod, "executor") && self.standing(&pod.meta) == Standing::Current;
        self.pods.iter().copied().filter(is_current).collect()
    }

    pub(super) fn track_executors(&mut self) {
        let Some(state) = self.state().filter(|state| state.is_active() || state.has_run_ended()) else { return };
        if self.status.submission_id != self.record.status.submission_id {
            return;
        }
        let if_vanished = match state {
            State::Succeeding | State::Completed => ExecutorState::Completed,
            State::Failing | State::Failed => ExecutorState::Failed,
            _ => ExecutorState::Unknown,
        };
        let executors = self.executors();
        let stored = &self.record.status.executor_state;
        let mut changed = Vec::new();
        for (name, was) in stored.iter().filter(|(_, was)| !is_final(**was)) {
            let key = self.meta.key.sibling(name);
            if self.view.get::<Pod>(&key).is_none() {
                let last = (*was != ExecutorState::Unknown).then(|| self.view.departed::<Pod>(&key)).flatten();
                let ended = last.and_then(|pod| Some((pod, state_of(pod).filter(|state| is_final(*state))?)));
                self.status.executor_state.insert(name.clone(), ended.map_or(if_vanished, |(_, state)| state));
                changed.extend(ended);
            }
        }
        let limit = self.options.max_tracked_executors;
        for executor in &executors {
            let name = &*executor.meta.key.name;
            let id = executor.meta.label(labels::EXECUTOR_ID).and_then(|id| id.parse().ok()).unwrap_or(0);
            let has_room = || id <= limit && self.status.executor_state.len() < limit;
            if stored.get(name).map_or_else(has_room, |was| !is_final(*was)) {
                let now = state_of(executor);
                self.status.executor_state.insert(name.to_owned(), now.unwrap_or(if_vanished));
                changed.extend(now.filter(|now| stored.get(name) != Some(now)).map(|now| (*executor, now)));
            }
        }
        // Failures first, since only so many are told.
        changed.sort_by_key(|(_, state)| *state != ExecutorState::Failed);
        self.plan.events.extend(changed.into_iter().take(AT_A_TIME).map(|(executor, state)| event(executor, state)));
        if state.is_active() {
            self.raise_memory_limits(&executors);
        }
    }

    /// Why a running driver has no executor to work with, if it has asked for some.
    pub(super) fn executor_obstacle(&self) -> Option<Cause> {
        let executors = self.executors();
        if executors.iter().any(|executor| executor.record.phase == Phase::Running) {
            return None;
        }
        let mut pending = executors.into_iter().filter(|executor| executor.record.phase == Phase::Pending);
        let Cause { reason, message } = pending.find_map(|executor| pod::obstacle(executor, self.view))?;
        Some(Cause::new("ExecutorsWaiting", &format!("no executor is running ({reason}: {message})")))
    }

    /// Spark sets an executor's memory limit to its request, whatever the template says.
    fn raise_memory_limits(&mut self, executors: &[&Object<Pod>]) {
        let Some(limit) = self.application().and_then(|application| submit::executor_memory_limit(application.spec))
        else {
            return;
        };
        let refusal = self.view.refusals(&self.next_id).find(|refusal| refusal.verb == "resize" && !refusal.is_quota());
        if let Some(refusal) = refusal.filter(|refusal| refusal.code < 500) {
            let message = format!("`spec.executor.memoryLimit` has no effect on this run: {refusal}");
            self.status.conditions.set(FIELDS_IGNORED, true, RESIZE_REFUSED, &message, self.view.now);
        }
        if self.status.conditions.get(FIELDS_IGNORED).is_some_and(|condition| condition.reason == RESIZE_REFUSED) {
            return;
        }
        let live = executors.iter().filter(|pod| pod.meta.deleting.is_none() && !pod.record.has_ended());
        let resizes = live.filter_map(|pod| {
            let container = spark_container(&pod.record).filter(|container| container.memory_limit != Some(limit))?;
            let resources = json!({"name": container.name, "resources": {"limits": {"memory": limit.to_string()}}});
            Some(Request::resize(&pod.meta, json!({"spec": {"containers": [resources]}})))
        });
        self.plan.extras.extend(resizes.take(AT_A_TIME));
    }
}
