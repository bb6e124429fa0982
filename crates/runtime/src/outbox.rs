//! The calls that a state machine has under way.
//!
//! **Invariant:** every call has a deadline.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::{Call, CallId, Command};
use crate::clock::Instant;

pub struct Open<T> {
    pub purpose: T,
    pub sent: Instant,
    deadline: Instant,
}

impl<T> Open<T> {
    pub fn unsent(purpose: T, now: Instant) -> Self {
        Self { purpose, sent: now, deadline: now }
    }
}

pub struct Outbox<T> {
    last_id: u64,
    open: BTreeMap<CallId, Open<T>>,
    commands: Vec<Command>,
}

impl<T> Outbox<T> {
    pub fn new() -> Self {
        Self { last_id: 0, open: BTreeMap::new(), commands: Vec::new() }
    }

    pub fn send(&mut self, call: Call, purpose: T, now: Instant, timeout: Duration, not_after: Instant) {
        self.last_id += 1;
        let id = CallId(self.last_id);
        self.open.insert(id, Open { purpose, sent: now, deadline: now + timeout });
        self.commands.push(Command::Send { id, call, not_after });
    }

    pub fn purpose(&self, id: CallId) -> Option<&T> {
        self.open.get(&id).map(|open| &open.purpose)
    }

    pub fn purposes(&self) -> impl Iterator<Item = &T> {
        self.open.values().map(|open| &open.purpose)
    }

    /// `None` if the call was cancelled.
    pub fn close(&mut self, id: CallId) -> Option<Open<T>> {
        self.open.remove(&id)
    }

    pub fn cancel(&mut self, mut is_unwanted: impl FnMut(&Open<T>) -> bool) -> Vec<Open<T>> {
        let (ids, cancelled): (Vec<_>, _) = self.open.extract_if(.., |_, open| is_unwanted(open)).unzip();
        self.commands.extend(ids.into_iter().map(Command::Cancel));
        cancelled
    }

    pub fn expire(&mut self, now: Instant) -> Vec<Open<T>> {
        self.cancel(|open| open.deadline <= now)
    }

    pub fn next_deadline(&self) -> Instant {
        self.open.values().map(|open| open.deadline).min().unwrap_or(Instant::NEVER)
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }
}
