//! What goes wrong in one run, and when.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::TURMOIL;
use crate::Fault;

pub fn between(rng: &mut Rng, millis: Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(millis))
}

fn moment(rng: &mut Rng) -> Duration {
    TURMOIL.mul_f64(rng.f64())
}

/// A time during which the server does one thing wrong.
#[derive(Clone, Debug)]
pub struct Spell {
    pub fault: Fault,
    pub during: Range<Duration>,
    /// `None` for both.
    pub replica: Option<usize>,
    /// Of every 100 calls.
    pub hits: u8,
    pub reach: Reach,
}

/// A fault that spares the Lease leaves the leader at work, and one that hits nothing else deposes it while it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Everything,
    Lease,
    Work,
}

/// What happens to a process.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill,
    /// After this many more writes have committed, before it hears of the last.
    KillAfterWrites(u32),
    Terminate,
    Freeze(Duration),
}

#[derive(Debug, Default)]
pub struct Weather {
    pub spells: Vec<Spell>,
    /// Each befalls whoever leads at that time.
    pub mishaps: Vec<(Duration, Mishap)>,
}

impl Weather {
    /// One run in eight is fair.
    pub fn draw(rng: &mut Rng) -> Self {
        if rng.u8(..8) == 0 {
            return Self::default();
        }
        let spells = (0..rng.usize(1..6)).map(|_| Spell::draw(rng)).collect();
        let mishap = |rng: &mut Rng| match rng.u8(..5) {
            0 => Mishap::Kill,
            1 => Mishap::Terminate,
            2 => Mishap::Freeze(between(rng, 500..15_000)),
            _ => Mishap::KillAfterWrites(rng.u32(1..12)),
        };
        Self { spells, mishaps: (0..rng.usize(..4)).map(|_| (moment(rng), mishap(rng))).collect() }
    }

    pub fn is_fair(&self) -> bool {
        self.spells.is_empty() && self.mishaps.is_empty()
    }

    pub fn clears_at(&self) -> Duration {
        self.spells.iter().map(|spell| spell.during.end).fold(TURMOIL, Duration::max)
    }

    /// The first spell that hits a call, among those that `applies` to its sort.
    pub fn hit(
        &self,
        now: Duration,
        replica: usize,
        is_lease: bool,
        rng: &mut Rng,
        applies: impl Fn(Fault) -> bool,
    ) -> Option<&Spell> {
        let spared = if is_lease { Reach::Work } else { Reach::Lease };
        self.spells.iter().find(|spell| {
            spell.during.contains(&now)
                && spell.replica.is_none_or(|only| only == replica)
                && spell.reach != spared
                && applies(spell.fault)
                && rng.u8(..100) < spell.hits
        })
    }
}

impl Spell {
    fn draw(rng: &mut Rng) -> Self {
        let faults = [
            Fault::Delay(between(rng, 200..12_000)),
            Fault::Stall,
            Fault::BlackHole,
            Fault::TooManyRequests { retry_after_seconds: rng.u32(1..4) },
            Fault::ServerError,
            Fault::CommitThenTimeout,
            Fault::CommitThenCut,
            Fault::Cut,
            Fault::LagWatch(between(rng, 500..15_000)),
            Fault::LagWatch(between(rng, 500..15_000)),
            Fault::HangWatch,
            Fault::Gone,
        ];
        let start = moment(rng);
        Self {
            fault: faults[rng.usize(..faults.len())],
            during: start..start + between(rng, 500..20_000),
            replica: rng.bool().then(|| rng.usize(..2)),
            hits: [20, 50, 100, 100][rng.usize(..4)],
            reach: [Reach::Everything, Reach::Lease, Reach::Work, Reach::Work][rng.usize(..4)],
        }
    }
}
