//! Time as an input.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;

/// A reading of a monotonic clock, from the start of the process. Deadlines use it, since wall clocks jump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub Duration);

impl Instant {
    pub const NEVER: Self = Self(Duration::MAX);

    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(wait))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub mono: Instant,
    pub wall: Timestamp,
}

/// Spreads retries out, so that those who failed together don't come back together.
pub(crate) struct Jitter(fastrand::Rng);

impl Jitter {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Between `wait` and half as much again.
    pub fn stretch(&mut self, wait: Duration) -> Duration {
        wait.saturating_add(wait.mul_f64(self.0.f64() / 2.0))
    }

    /// Doubles from `first` with each failure in a row, and never passes `cap`.
    pub fn backoff(&mut self, failures: u32, first: Duration, cap: Duration) -> Duration {
        let longest = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(cap);
        longest.mul_f64(0.5 + self.0.f64() / 2.0)
    }

    pub fn id(&mut self) -> u64 {
        self.0.u64(..)
    }
}
