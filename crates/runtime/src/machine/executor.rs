//! Carries plans out: stage after stage in the main lane, then extras and events in the background.

use std::time::Duration;

use oarlock_core::view::Answer;
use oarlock_core::{Event, Manifest, Meta, Plan, Ref, Request};
use serde_json::Value;

use super::lanes::{Chore, Lane, Lanes, Work};
use super::outcome::{Action, Outcome, Step};
use super::subject::{Run, Verdict, retry_wait};
use super::{Machine, Purpose, WRITE_LIFETIME};
use crate::api::{Call, Failure, Reply};
use crate::clock::{Instant, Now};
use crate::outbox::Open;

/// When to plan again for extras that found their lane full.
pub(super) const RETRY_IF_LANE_IS_FULL: Duration = Duration::from_secs(10);
/// The pause after an event that the server failed to take.
const EVENT_PAUSE: Duration = Duration::from_secs(1);
/// A server error that repeats this often, as from a broken admission webhook, is shown to the planner.
const ERRORS_UNTIL_SHOWN: u32 = 3;

impl Machine {
    pub(super) fn start(&mut self, name: &Ref, mut plan: Plan, now: Now) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        let stages = std::mem::take(&mut plan.stages).into();
        subject.run =
            Some(Box::new(Run { stages, sequel: plan, unanswered: 0, verdict: Verdict::Proceed, plan_again: false }));
        self.proceed(name, now);
    }

    /// Starts the next stage once the last is answered, or ends the run.
    fn proceed(&mut self, name: &Ref, now: Now) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        let Some(mut run) = subject.run.take_if(|run| run.unanswered == 0) else { return };
        if run.verdict == Verdict::Proceed
            && let Some(stage) = run.stages.pop_front()
        {
            run.unanswered = stage.len();
            for request in stage {
                let work = Work {
                    subject: name.clone(),
                    version: subject.version,
                    lane: Lane::Main,
                    step: Step::of(&request),
                };
                self.lanes.main.push_back((Purpose::Work(work), request));
            }
            subject.run = Some(run);
            return;
        }
        subject.conclude(run.verdict, now.mono, &mut self.jitter);
        if run.plan_again || run.verdict != Verdict::Proceed {
            self.queue.push(name.clone());
        }
        if run.verdict == Verdict::Proceed {
            let Plan { extras, events, samples, .. } = run.sequel;
            self.workload_metrics.extend(samples);
            self.replace_extras(name, extras, now);
            for event in &events {
                tracing::info!(subject = %name, reason = event.reason, "{}", event.message.escape_debug());
                self.report(name, event, now);
            }
        }
    }

    fn replace_extras(&mut self, name: &Ref, wanted: Vec<Request>, now: Now) {
        let Some(subject) = self.subjects.get_mut(name) else { return };
        subject
            .extras
            .retain(|target, queued| queued.is_none() || wanted.iter().any(|request| request.target == *target));
        if !wanted.is_empty() && now.mono < subject.extras_not_before {
            subject.extras.retain(|_, queued| queued.is_none());
            return self.queue.wake_at(name, subject.extras_not_before);
        }
        for request in wanted {
            let target = request.target.clone();
            match subject.extras.get_mut(&target) {
                Some(None) => {}
                Some(Some(queued)) => *queued = request,
                None if self.lanes.add_chore(Chore::Extra { subject: name.clone(), target: target.clone() }) => {
                    subject.extras.insert(target, Some(request));
                }
                None => self.queue.wake_at(name, now.mono + RETRY_IF_LANE_IS_FULL),
            }
        }
    }

    fn in_flight(&self, lane: Lane) -> usize {
        let lanes = self.outbox.purposes().filter_map(|purpose| match purpose {
            Purpose::Feed(_) | Purpose::Fetch(..) => None,
            Purpose::Order(order) => Some(order.lane),
            Purpose::Work(work) => Some(work.lane),
            Purpose::Event(_) => Some(Lane::Background),
        });
        lanes.filter(|found| *found == lane).count()
    }

    pub(super) fn main_room(&self) -> usize {
        self.config.concurrency.saturating_sub(self.in_flight(Lane::Main))
    }

    pub(super) fn main_has_room(&self) -> bool {
        self.main_room() > 0
    }

    fn send(&mut self, request: Request, purpose: Purpose, now: Now) {
        self.outbox.send(Call::Request(request), purpose, now.mono, self.config.call_timeout, self.authority.until);
    }

    pub(super) fn send_main(&mut self, now: Now) {
        while self.main_has_room()
            && let Some((purpose, request)) = self.lanes.main.pop_front()
        {
            self.send(request, purpose, now);
        }
    }

    pub(super) fn background_due(&self) -> Instant {
        let limit = Lanes::background_limit(self.config.concurrency, !self.main_has_room());
        let can_send =
            !self.is_draining && !self.lanes.background.is_empty() && self.in_flight(Lane::Background) < limit;
        if can_send { self.lanes.background_not_before } else { Instant::NEVER }
    }

    pub(super) fn send_background(&mut self, now: Now) {
        while self.background_due() <= now.mono
            && let Some(chore) = self.lanes.background.pop_front()
        {
            match chore {
                Chore::Event(event) => self.send(Request::create(event.clone()), Purpose::Event(event), now),
                Chore::Order(order) => self.send(order.1, Purpose::Order(order.0), now),
                Chore::Extra { subject: name, target } => {
                    let Some(subject) = self.subjects.get_mut(&name) else { continue };
                    let Some(request) = subject.extras.get_mut(&target).and_then(Option::take) else { continue };
                    let work = Work {
                        subject: name,
                        version: subject.version,
                        lane: Lane::Background,
                        step: Step::of(&request),
                    };
                    self.send(request, Purpose::Work(work), now);
                }
            }
        }
    }

    /// Gives up every request of every plan. Dropping a connection also stops many writes that are on their way.
    pub(super) fn abandon_work(&mut self, now: Now) {
        for open in self.outbox.cancel(|open| !matches!(open.purpose, Purpose::Feed(_))) {
            self.settle(open, Err(Failure::NoAnswer("this replica stopped leading".into())), now);
        }
        while let Some((purpose, _)) = self.lanes.main.pop_front() {
            self.settle(Open::unsent(purpose, now.mono), Err(Failure::Fenced), now);
        }
    }

    pub(super) fn settle_event(&mut self, event: Manifest, reply: Reply, now: Now) {
        let Err(failure) = reply else { return };
        self.lanes.background_not_before = match failure.code() {
            Some(409) => return,
            Some(429) | None => {
                self.lanes.add_chore(Chore::Event(event));
                now.mono + self.jitter.stretch(failure.retry_after().max(EVENT_PAUSE))
            }
            Some(_) => {
                self.lanes.dropped += 1;
                return tracing::debug!(event = %event.target, %failure, "dropped an event");
            }
        };
    }

    pub(super) fn settle_work(&mut self, mut work: Work, reply: Reply, now: Now) {
        let mut outcome = Outcome::of(&work.step, reply);
        if let Outcome::ReadNext(action) = outcome {
            work.step.action = action;
            let request = Request::get(work.step.target.clone());
            return self.lanes.main.push_front((Purpose::Work(work), request));
        }
        let Work { subject: name, step, lane, .. } = &work;
        let Some(subject) = self.subjects.get_mut(name) else { return };
        if let Outcome::Failed(failure) = &outcome {
            tracing::warn!(subject = %name, %failure, "cannot {} {}; trying again", step.verb, step.target);
            if step.is_write() && failure.may_have_committed() {
                subject.is_in_doubt |= *lane == Lane::Main;
                self.in_doubt_until = now.mono + WRITE_LIFETIME;
            }
            if let Failure::Status { code: code @ 500.., message, .. } = failure
                && subject.count_error(step) >= ERRORS_UNTIL_SHOWN
            {
                outcome = Outcome::Refused { code: *code, message: message.clone() };
            }
        }
        let verdict = match outcome {
            Outcome::Failed(failure) => Verdict::Retry { at_least: failure.retry_after() },
            Outcome::Refused { code, message } => self.on_refusal(&work, code, message, now),
            Outcome::Read(object) => self.on_read(&work, object, now),
            written => {
                if subject.succeed(step) {
                    self.queue.push(name.clone());
                }
                if let Outcome::Written(object) = written
                    && let Some(feed) = self.feeds.covering(step.target.kind, &step.target.key.namespace)
                {
                    feed.remember(&object, &mut self.mirror);
                }
                Verdict::Proceed
            }
        };
        self.finish(&work, verdict, now);
    }

    fn on_read(&mut self, work: &Work, object: Option<Value>, now: Now) -> Verdict {
        let Work { subject: name, step, version, .. } = work;
        let Some(subject) = self.subjects.get_mut(name) else { return Verdict::Replan };
        let feed = self.feeds.covering(step.target.kind, &step.target.key.namespace);
        let meta = object.as_ref().map(Meta::of);
        let answer =
            object.map(|body| Answer { stored: feed.map(|feed| feed.remember(&body, &mut self.mirror)), body });
        if step.target == *name {
            subject.is_in_doubt = false;
            subject.is_gone = meta.is_none_or(|meta| meta.uid != subject.uid);
            return Verdict::Replan;
        }
        subject.answer(step.target.clone(), answer, *version);
        if step.action == Action::GetHolder && meta.is_some_and(|holder| !holder.owners.contains(&subject.uid)) {
            return self.on_refusal(work, 409, "an object of that name belongs to someone else".into(), now);
        }
        subject.succeed(step);
        Verdict::Replan
    }

    fn on_refusal(&mut self, work: &Work, code: u16, message: String, now: Now) -> Verdict {
        let subject = self.subjects.get_mut(&work.subject);
        if let Some(refusal) =
            subject.and_then(|subject| subject.refuse(&work.step, code, message, now.wall, &mut self.jitter))
        {
            let event = Event::warning("RequestRefused", refusal.to_string());
            tracing::warn!(subject = %work.subject, code, "{}", event.message.escape_debug());
            self.report(&work.subject, &event, now);
        }
        Verdict::Replan
    }

    fn finish(&mut self, work: &Work, verdict: Verdict, now: Now) {
        let name = &work.subject;
        let Some(subject) = self.subjects.get_mut(name) else { return };
        if work.lane == Lane::Main {
            if let Some(run) = &mut subject.run {
                run.unanswered -= 1;
                run.verdict = run.verdict.max(verdict);
            }
            return self.proceed(name, now);
        }
        subject.extras.remove(&work.step.target);
        match verdict {
            Verdict::Proceed => subject.extra_failures = 0,
            Verdict::Replan => self.queue.push(name.clone()),
            Verdict::Retry { at_least } => {
                subject.extra_failures = subject.extra_failures.saturating_add(1);
                subject.extras_not_before = now.mono + retry_wait(subject.extra_failures, at_least, &mut self.jitter);
                self.queue.wake_at(name, subject.extras_not_before);
            }
        }
    }
}
