//! A seeded simulation: the real planners and the runtime's real logic, two replicas of them, on a virtual clock
//! against an in-memory server that misbehaves.
//!
//! **Invariant:** a run is a function of its seed, so a failure can be replayed.
//!
//! A workload kind joins by implementing [`Scenario`] and adding a line to [`crate::scenario::ALL`].

pub mod kubelet;
mod replica;
mod server;
mod weather;
mod world;

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use oarlock_core::engine::Fetch;
use oarlock_runtime::Controller;
use serde_json::Value;

pub use self::server::{Author, Change, Server};

/// Users act, and things go wrong, only for this long. Then everything has to settle.
pub const TURMOIL: Duration = Duration::from_secs(45);
/// The most by which a replica's wall clock is off.
pub const CLOCK_SKEW: Duration = Duration::from_secs(1);

/// `Err` says which invariant is broken.
pub type Verdict = Result<(), String>;

/// The users and kubelets around one kind of workload, and what must be true of it.
pub trait Scenario: Sized {
    /// `has_faults` is false if the server and the replicas behave throughout, so that stricter invariants hold.
    fn new(rng: &mut Rng, has_faults: bool) -> Self;

    fn controllers(&self) -> Vec<Controller>;

    /// Runs once a second. Users must stop, and leave work that can end, once `server.elapsed()` passes [`TURMOIL`].
    fn act(&mut self, server: &mut Server, rng: &mut Rng);

    /// Answers an engine's fetch. The weather delays and fails these as it does calls.
    ///
    /// # Errors
    /// What the engine is told.
    fn fetch(&mut self, fetch: &Fetch, _server: &Server, _rng: &mut Rng) -> Result<Value, String> {
        Err(format!("this scenario has no {}", fetch.source))
    }

    /// Runs after every change to the server, in order.
    ///
    /// # Errors
    /// The invariant that the change breaks.
    fn check(&mut self, change: &Change, server: &Server) -> Verdict;

    /// # Errors
    /// What is still to happen. That is a violation only if it lasts.
    fn settled(&self, server: &Server) -> Verdict;
}

#[derive(Debug)]
pub struct Violation {
    pub seed: u64,
    pub at: Duration,
    pub what: String,
}

/// A scenario under its name.
#[derive(Clone, Copy)]
pub struct Simulation {
    pub name: &'static str,
    run: fn(u64, bool) -> Result<u64, Violation>,
}

/// A violation, with the way to see it again.
#[derive(Debug)]
pub struct Failure(&'static str, Violation);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, Violation { seed, at, what }) = self;
        write!(
            f,
            "{name}, seed {seed}, at {at:.3?}: {what}\nreplay: cargo xtask simulate --scenario {name} --replay {seed}"
        )
    }
}

impl Simulation {
    pub const fn of<S: Scenario>(name: &'static str) -> Self {
        Self { name, run: world::run::<S> }
    }

    /// Returns a digest of all that happened. With `trace`, it prints each step.
    ///
    /// # Errors
    /// The first violation.
    pub fn run(&self, seed: u64, trace: bool) -> Result<u64, Failure> {
        let panicked = |_| Err(Violation { seed, at: Duration::ZERO, what: "a panic; see above".to_owned() });
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.run)(seed, trace))).unwrap_or_else(panicked);
        outcome.map_err(|violation| Failure(self.name, violation))
    }

    /// Runs the seeds on every core.
    ///
    /// # Errors
    /// A violation. The other threads then stop too.
    pub fn sweep(&self, seeds: Range<u64>) -> Result<(), Failure> {
        let next = AtomicU64::new(seeds.start);
        let work = || {
            let mut claimed =
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < seeds.end);
            claimed
                .try_for_each(|seed| self.run(seed, false).map(drop))
                .inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))
        };
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("panics are caught"))
        })
    }
}

/// Returns a broken invariant from a function that gives a [`Verdict`].
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        match $holds {
            true => {}
            false => return Err(format!($($message)+)),
        }
    };
}
