//! What the runtime remembers of one workload between two plans.
//!
//! **Invariant:** all of it may be lost at any moment. It saves calls and paces retries; nothing depends on it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use oarlock_core::time::after;
use oarlock_core::view::{Answer, Outcomes};
use oarlock_core::{Event, Plan, Ref, Refusal, Request, SignedDuration, Timestamp, Uid};

use super::outcome::{Action, Step};
use crate::clock::{Instant, Jitter};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const FIRST_RETRY_IF_REFUSED: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Plans that end in a live read are normal. More than these in a row are going in circles.
const FREE_REPLANS: u32 = 6;

/// What follows a stage. The worst of its requests decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proceed,
    Replan,
    Retry { at_least: Duration },
}

/// A plan that is being carried out.
pub struct Run {
    pub stages: VecDeque<Vec<Request>>,
    /// The rest of the plan, for when every stage has succeeded.
    pub sequel: Plan,
    pub unanswered: usize,
    pub verdict: Verdict,
    /// Something changed meanwhile.
    pub plan_again: bool,
}

pub struct Subject {
    pub uid: Uid,
    pub outcomes: Outcomes,
    /// The subject's version at its last plan. An answer from before a newer version may be older than that.
    pub version: u64,
    pub attempt: String,
    pub claims: Vec<String>,
    pub run: Option<Box<Run>>,
    /// The extras that wait in their lane. `None` marks one that is in flight.
    pub extras: BTreeMap<Ref, Option<Request>>,
    /// Deletes that went through, which the planner will ask for until the watch shows it.
    deleted: Vec<Action>,
    /// The events of the last plan, if it had no stages.
    notices: Vec<Event>,
    pub failures: u32,
    pub extra_failures: u32,
    pub extras_not_before: Instant,
    /// The target of the last server error, and how many it has had in a row.
    errors: Option<(Ref, u32)>,
    replans: u32,
    refusals_in_a_row: u32,
    pub not_before: Instant,
    /// A write has an unknown outcome, so the cached subject may be behind it.
    pub is_in_doubt: bool,
    /// The server no longer has the subject, though the cache does.
    pub is_gone: bool,
}

impl Subject {
    pub fn new(uid: Uid) -> Self {
        Self {
            uid,
            outcomes: Outcomes::default(),
            version: 0,
            attempt: String::new(),
            claims: Vec::new(),
            run: None,
            extras: BTreeMap::new(),
            deleted: Vec::new(),
            notices: Vec::new(),
            failures: 0,
            extra_failures: 0,
            extras_not_before: Instant::default(),
            errors: None,
            replans: 0,
            refusals_in_a_row: 0,
            not_before: Instant::default(),
            is_in_doubt: false,
            is_gone: false,
        }
    }

    pub fn see_version(&mut self, version: u64) {
        if std::mem::replace(&mut self.version, version) != version {
            self.outcomes.answers.clear();
        }
    }

    /// Takes out of `plan` what is done already or was just refused, and forgets what it no longer asks for.
    /// Returns whether a refusal was forgotten, which the planner may still be showing.
    pub fn trim(&mut self, plan: &mut Plan, now: Timestamp) -> bool {
        if self.attempt != plan.attempt {
            self.attempt.clone_from(&plan.attempt);
            self.outcomes.refusals.clear();
        }
        let notices = if plan.stages.is_empty() { plan.events.clone() } else { Vec::new() };
        let said = std::mem::replace(&mut self.notices, notices);
        plan.events.retain(|event| !said.contains(event));

        let steps: Vec<_> = plan.requests().map(Step::of).collect();
        self.deleted.retain(|done| steps.iter().any(|step| step.action == *done));
        // A plan that reads is only getting ready to ask again.
        let may_ask = |refusal: &Refusal| steps.iter().any(|step| !step.is_write() || is_about(refusal, step));
        let refusals_before = self.outcomes.refusals.len();
        self.outcomes.refusals.retain(|refusal| now < refusal.retry_at || may_ask(refusal));

        let is_done = |request: &Request| {
            let step = Step::of(request);
            self.deleted.contains(&step.action)
                || (step.action == Action::Get && self.outcomes.answers.contains_key(&step.target))
        };
        let is_held = |request: &Request| {
            self.outcomes.refusals.iter().any(|refusal| now < refusal.retry_at && is_about(refusal, &Step::of(request)))
        };
        if let Some(held) = plan.stages.iter().position(|stage| stage.iter().any(is_held)) {
            plan.stages.truncate(held + 1);
            plan.events.clear();
            plan.samples.clear();
        }
        for requests in plan.stages.iter_mut().chain([&mut plan.extras]) {
            requests.retain(|request| !is_done(request) && !is_held(request));
        }
        plan.stages.retain(|stage| !stage.is_empty());
        for refusal in self.outcomes.refusals.iter().filter(|refusal| now < refusal.retry_at) {
            plan.wake(refusal.retry_at);
        }
        self.outcomes.refusals.len() < refusals_before
    }

    /// Returns whether this overcame a refusal.
    pub fn succeed(&mut self, step: &Step) -> bool {
        if let Action::Delete { .. } = step.action {
            self.deleted.push(step.action.clone());
        }
        if step.is_write() {
            self.outcomes.answers.remove(&step.target);
            self.errors.take_if(|(target, _)| *target == step.target);
        }
        let overcame = self.outcomes.refusals.extract_if(.., |refusal| is_about(refusal, step)).count() > 0;
        if overcame && self.outcomes.refusals.is_empty() {
            self.refusals_in_a_row = 0;
        }
        overcame
    }

    /// Counts a server error, and returns how many this write has met in a row.
    pub fn count_error(&mut self, step: &Step) -> u32 {
        if !step.is_write() {
            return 0;
        }
        let earlier = self.errors.take().filter(|(target, _)| *target == step.target).map_or(0, |(_, count)| count);
        self.errors.insert((step.target.clone(), earlier.saturating_add(1))).1
    }

    pub fn answer(&mut self, target: Ref, answer: Option<Answer>, asked_at_version: u64) {
        if asked_at_version == self.version {
            self.outcomes.answers.insert(target, answer);
        }
    }

    /// Returns the refusal if it is news.
    pub fn refuse(
        &mut self,
        step: &Step,
        code: u16,
        message: String,
        now: Timestamp,
        jitter: &mut Jitter,
    ) -> Option<&Refusal> {
        let repeats = self.outcomes.refusals.extract_if(.., |refusal| is_about(refusal, step)).count() > 0;
        self.refusals_in_a_row = self.refusals_in_a_row.saturating_add(1);
        let retry_at = refused_until(self.refusals_in_a_row, now, jitter);
        let (target, attempt) = (step.target.clone(), self.attempt.clone());
        self.outcomes.refusals.push(Refusal { target, verb: step.verb, attempt, code, message, retry_at });
        self.outcomes.refusals.last().filter(|_| !repeats)
    }

    /// Notes how a run ended, and so when the next may start.
    pub fn conclude(&mut self, verdict: Verdict, now: Instant, jitter: &mut Jitter) {
        let wait = match verdict {
            Verdict::Proceed => {
                (self.failures, self.replans) = (0, 0);
                Duration::ZERO
            }
            Verdict::Replan => {
                self.replans = self.replans.saturating_add(1);
                if self.replans <= FREE_REPLANS {
                    return;
                }
                self.not_before = now + jitter.backoff(self.replans - FREE_REPLANS, FIRST_RETRY, LONGEST_RETRY);
                return;
            }
            Verdict::Retry { at_least } => {
                self.failures = self.failures.saturating_add(1);
                retry_wait(self.failures, at_least, jitter)
            }
        };
        self.outcomes.answers.clear();
        self.not_before = now + wait;
    }
}

pub fn refused_until(refusals: u32, now: Timestamp, jitter: &mut Jitter) -> Timestamp {
    let wait = jitter.backoff(refusals, FIRST_RETRY_IF_REFUSED, LONGEST_RETRY);
    after(now, SignedDuration::try_from(wait).unwrap_or_default())
}

pub fn retry_wait(failures: u32, at_least: Duration, jitter: &mut Jitter) -> Duration {
    jitter.backoff(failures, FIRST_RETRY, LONGEST_RETRY).max(jitter.stretch(at_least))
}

fn is_about(refusal: &Refusal, step: &Step) -> bool {
    refusal.verb == step.verb && refusal.target == step.target
}
