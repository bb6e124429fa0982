//! The requests that wait to be sent, in two lanes with bounded concurrency.
//!
//! **Invariant:** the background lane never holds the main one up, and never starves.

use std::collections::VecDeque;

use oarlock_core::{Manifest, Ref, Request};

use super::Purpose;
use super::engines::Order;
use super::outcome::Step;
use crate::clock::Instant;

/// Past this many chores, events are dropped and extras are planned again later.
const BACKGROUND_CAPACITY: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Main,
    Background,
}

/// A request of a subject's plan.
pub struct Work {
    pub subject: Ref,
    /// The version of the subject that it was planned on.
    pub version: u64,
    pub lane: Lane,
    pub step: Step,
}

pub enum Chore {
    Event(Manifest),
    Order(Box<(Order, Request)>),
    /// The request stays with the subject, so that a newer plan can change or withdraw it.
    Extra {
        subject: Ref,
        target: Ref,
    },
}

#[derive(Default)]
pub struct Lanes {
    pub(super) main: VecDeque<(Purpose, Request)>,
    pub background: VecDeque<Chore>,
    /// The server asked for a pause, or is failing.
    pub background_not_before: Instant,
    pub dropped: u64,
}

impl Lanes {
    /// Returns whether there was room.
    pub fn add_chore(&mut self, chore: Chore) -> bool {
        let has_room = self.background.len() < BACKGROUND_CAPACITY;
        if has_room {
            self.background.push_back(chore);
        } else {
            self.dropped += 1;
        }
        has_room
    }

    /// How many background calls may be in flight, on top of the main lane's `limit`.
    pub fn background_limit(limit: usize, main_is_full: bool) -> usize {
        if main_is_full { 1 } else { limit.div_ceil(4) }
    }
}
