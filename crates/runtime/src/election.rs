//! Leader election on a Lease, compatible with client-go, that pauses where client-go exits.
//!
//! **Invariant:** the right to write ends one renew deadline after the last successful renewal was *sent*, and
//! nobody takes the Lease until it has looked unchanged for its whole duration on their own monotonic clock.

use std::time::Duration;

use oarlock_core::kind::LEASE;
use oarlock_core::object::text;
use oarlock_core::{Key, Manifest, Ref, Request};
use serde_json::{Value, json};

use crate::api::{Call, CallId, Command, Failure, Reply};
use crate::clock::{Instant, Jitter, Now};
use crate::outbox::{Open, Outbox};

#[derive(Clone, Debug)]
pub struct Election {
    pub lease: Key,
    /// New for each process.
    pub identity: String,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Election {
    /// The Lease holds whole seconds.
    fn lease_seconds(&self) -> u64 {
        self.lease_duration.as_secs().saturating_add(u64::from(self.lease_duration.subsec_nanos() > 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Standby,
    Leading,
    /// The Lease was ours when last seen, but has not been renewed in time.
    Paused,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Standby, Self::Leading, Self::Paused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Standby => "standby",
            Self::Leading => "leading",
            Self::Paused => "paused",
        }
    }
}

/// What the election tells the rest of the process. It holds a deadline and not a flag, because after a freeze
/// the election may be the last to wake.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Authority {
    /// Counts this process's terms. Within one term nobody else has led.
    pub term: Option<u64>,
    pub until: Instant,
    /// When the last outage was found to be over. Calls sent before that may never be answered.
    pub recovered: Instant,
    /// Why the Lease can't be had, if only an administrator can mend that.
    pub problem: Option<String>,
}

impl Authority {
    /// For a process that holds no election.
    pub const SOLE: Self =
        Self { term: Some(1), until: Instant::NEVER, recovered: Instant(Duration::ZERO), problem: None };

    pub fn role(&self, now: Instant) -> Role {
        match self.term {
            None => Role::Standby,
            Some(_) if now < self.until => Role::Leading,
            Some(_) => Role::Paused,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Read,
    Claim,
    Release,
}

/// The Lease as last read or written.
struct Sighting {
    lease: Value,
    unchanged_since: Instant,
    has_vanished: bool,
}

impl Sighting {
    fn holder(&self) -> &str {
        text(&self.lease["spec"]["holderIdentity"])
    }

    fn expiry(&self) -> Instant {
        self.unchanged_since + Duration::from_secs(self.lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0))
    }
}

pub struct Elector {
    election: Election,
    outbox: Outbox<Step>,
    jitter: Jitter,
    authority: Authority,
    terms: u64,
    /// `acquireTime` and `leaseTransitions` of the current term.
    term_marks: (Value, Value),
    sighting: Option<Sighting>,
    /// The sighting is the reply to our own last write, so the next write needs no read before it.
    is_current: bool,
    in_outage: bool,
    next_attempt: Instant,
    is_resigning: bool,
    is_done: bool,
}

impl Elector {
    pub fn new(election: Election, seed: u64) -> Self {
        Self {
            election,
            outbox: Outbox::new(),
            jitter: Jitter::new(seed),
            authority: Authority::default(),
            terms: 0,
            term_marks: Default::default(),
            sighting: None,
            is_current: false,
            in_outage: false,
            next_attempt: Instant::default(),
            is_resigning: false,
            is_done: false,
        }
    }

    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Gives the Lease up, so that a standby need not wait for it to expire. No write may be under way.
    pub fn resign(&mut self, now: Now) {
        let may_hold = self.authority.term.take().is_some() || self.outbox.purposes().any(|step| *step == Step::Claim);
        self.outbox.cancel(|_| true);
        (self.is_resigning, self.is_done, self.next_attempt) = (true, !may_hold, now.mono);
    }

    pub fn has_resigned(&self) -> bool {
        self.is_done
    }

    pub fn next_wake(&self) -> Instant {
        if self.is_done { Instant::NEVER } else { self.next_attempt.min(self.outbox.next_deadline()) }
    }

    /// An attempt starts every retry period even while earlier ones hang. A server that is only slow answers
    /// the oldest; one that lost them in an outage answers the newest.
    pub fn advance(&mut self, now: Now) -> Vec<Command> {
        self.in_outage |= !self.outbox.expire(now.mono).is_empty();
        if !self.is_done && self.next_attempt <= now.mono {
            if self.is_current {
                self.decide(now);
            } else {
                let lease = Ref { kind: LEASE, key: self.election.lease.clone() };
                self.send(Step::Read, Call::Request(Request::get(lease)), now);
            }
        }
        self.outbox.take_commands()
    }

    pub fn on_reply(&mut self, id: CallId, reply: Reply, now: Now) {
        let Some(Open { purpose: step, sent, .. }) = self.outbox.close(id) else { return };
        match (step, reply) {
            (Step::Read, Ok(lease)) => self.on_read(Some(lease), now),
            (Step::Read, Err(failure)) if failure.code() == Some(404) => self.on_read(None, now),
            (Step::Claim, Ok(lease)) => self.on_claimed(lease, sent, now),
            (Step::Release, Ok(_)) => self.is_done = true,
            // The winner may be an earlier write of our own, so only a read can tell what this means.
            (_, Err(failure)) if failure.code() == Some(409) => {
                if self.outbox.purposes().all(|step| *step == Step::Read) {
                    self.next_attempt = now.mono;
                }
            }
            (_, Err(failure)) => self.on_failure(&failure, now),
        }
    }

    fn on_failure(&mut self, failure: &Failure, now: Now) {
        let lease = &self.election.lease;
        let problem =
            matches!(failure.code(), Some(403 | 404)).then(|| format!("cannot hold Lease {lease}: {failure}"));
        if problem.is_none() || problem != self.authority.problem {
            tracing::warn!(%lease, %failure, "a call for the Lease failed; trying again");
        }
        self.authority.problem = problem;
        self.in_outage |= failure.code().is_none();
        self.next_attempt = self.next_attempt.max(now.mono + self.jitter.stretch(failure.retry_after()));
    }

    fn on_read(&mut self, lease: Option<Value>, now: Now) {
        // Other reads could only bring older news.
        self.outbox.cancel(|open| open.purpose == Step::Read);
        let last = self.sighting.take();
        self.sighting = match (lease, last) {
            (Some(lease), Some(last)) if !last.has_vanished && last.lease["spec"] == lease["spec"] => {
                Some(Sighting { lease, ..last })
            }
            (Some(lease), _) => Some(Sighting { lease, unchanged_since: now.mono, has_vanished: false }),
            // Its holder may have renewed it just before it went, and does not know yet.
            (None, Some(last)) if !last.has_vanished => {
                Some(Sighting { unchanged_since: now.mono, has_vanished: true, ..last })
            }
            (None, last) => last,
        };
        self.decide(now);
    }

    fn decide(&mut self, now: Now) {
        let holder = self.sighting.as_ref().map_or("", Sighting::holder);
        let is_ours = holder == self.election.identity;
        let taken_until = self.sighting.as_ref().filter(|_| !is_ours && !holder.is_empty()).map(Sighting::expiry);
        let lease = self.sighting.as_ref().filter(|seen| !seen.has_vanished).map(|seen| seen.lease.clone());
        if !is_ours && self.authority.term.take().is_some() {
            self.outbox.cancel(|_| true);
        }
        match (lease, taken_until) {
            (Some(lease), _) if self.is_resigning && is_ours => self.write(Step::Release, Some(lease), now),
            _ if self.is_resigning => self.is_done = true,
            (_, Some(expiry)) if now.mono < expiry => {
                self.authority.problem = None;
                // Twice in each retry period, so that a released Lease lies free only briefly.
                self.next_attempt = expiry.min(now.mono + self.election.retry_period / 2);
            }
            (lease, _) => self.write(Step::Claim, lease, now),
        }
    }

    fn write(&mut self, step: Step, existing: Option<Value>, now: Now) {
        let Election { lease: key, identity, .. } = &self.election;
        let time = format!("{:.6}", now.wall);
        let is_new = existing.is_none();
        let mut lease =
            existing.unwrap_or_else(|| json!({"metadata": {"namespace": &*key.namespace, "name": &*key.name}}));
        let old = lease["spec"].take();
        let transitions = old["leaseTransitions"].as_i64().unwrap_or(0);
        let (holder, seconds, acquired, transitions) = match step {
            Step::Release => ("", 1, json!(time), transitions),
            _ if old["holderIdentity"] == **identity => {
                (&**identity, self.election.lease_seconds(), old["acquireTime"].clone(), transitions)
            }
            _ => (&**identity, self.election.lease_seconds(), json!(time), transitions + i64::from(!is_new)),
        };
        lease["spec"] = json!({
            "holderIdentity": holder,
            "leaseDurationSeconds": seconds,
            "acquireTime": acquired,
            "renewTime": time,
            "leaseTransitions": transitions,
        });
        let manifest = Manifest::new(LEASE, lease);
        self.send(step, if is_new { Call::Request(Request::create(manifest)) } else { Call::Replace(manifest) }, now);
    }

    fn send(&mut self, step: Step, call: Call, now: Now) {
        self.is_current = false;
        self.next_attempt = now.mono + self.election.retry_period;
        // Half, so that one hung call can't use the whole deadline up.
        self.outbox.send(call, step, now.mono, self.election.renew_deadline / 2, Instant::NEVER);
    }

    fn on_claimed(&mut self, lease: Value, sent: Instant, now: Now) {
        let overtook = self.outbox.cancel(|_| true).iter().any(|open| open.sent < sent);
        if overtook || self.in_outage || self.authority.role(now.mono) == Role::Paused {
            self.authority.recovered = sent;
        }
        let marks = (lease["spec"]["acquireTime"].clone(), lease["spec"]["leaseTransitions"].clone());
        if self.authority.term.is_none() || marks != self.term_marks {
            self.terms += 1;
            (self.authority.term, self.term_marks) = (Some(self.terms), marks);
        }
        self.authority.until = sent + self.election.renew_deadline;
        self.authority.problem = None;
        self.sighting = Some(Sighting { lease, unchanged_since: now.mono, has_vanished: false });
        (self.is_current, self.in_outage) = (true, false);
        self.next_attempt = sent + self.election.retry_period;
    }
}

#[cfg(test)]
mod tests;
