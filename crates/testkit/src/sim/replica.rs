//! One operator process: the two state machines, joined as the shell joins them.

use std::time::Duration;

use fastrand::Rng;
use oarlock_core::{Key, SignedDuration, Timestamp};
use oarlock_runtime::{Command, Config, Controller, Election, Elector, Instant, Machine, Now, Role};

use super::CLOCK_SKEW;

/// Shorter than the defaults, so that a run sees several terms.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(5);
const LEASE_DURATION: Duration = Duration::from_secs(7);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub struct Replica {
    /// Tells this process from earlier ones in its place.
    pub life: u64,
    pub machine: Machine,
    pub elector: Elector,
    born: Duration,
    skew: SignedDuration,
    pub frozen_until: Duration,
    pub writes_until_killed: Option<u32>,
    /// When the server's own record says that this process's right to write ends.
    pub may_write_until: Duration,
    stop_by: Option<Duration>,
    is_resigning: bool,
    pub wake_at: Duration,
}

impl Replica {
    pub fn start(life: u64, controllers: Vec<Controller>, born: Duration, rng: &mut Rng) -> Self {
        let election = Election {
            lease: Key::new("oarlock", "oarlock"),
            identity: format!("replica-{life}"),
            lease_duration: LEASE_DURATION,
            renew_deadline: RENEW_DEADLINE,
            retry_period: RETRY_PERIOD,
        };
        let concurrency = [1, 3, 32][rng.usize(..3)];
        let config = Config { concurrency, call_timeout: Duration::from_secs(10), ..Config::default() };
        Self {
            life,
            machine: Machine::new(controllers, config, rng.u64(..), std::array::from_fn(|_| rng.u8(..))),
            elector: Elector::new(election, rng.u64(..)),
            born,
            skew: SignedDuration::from_secs_f64(CLOCK_SKEW.as_secs_f64() * (2.0 * rng.f64() - 1.0)),
            frozen_until: born,
            writes_until_killed: None,
            may_write_until: Duration::ZERO,
            stop_by: None,
            is_resigning: false,
            wake_at: born,
        }
    }

    pub fn now(&self, elapsed: Duration, wall: Timestamp) -> Now {
        Now { mono: Instant(elapsed - self.born), wall: wall + self.skew }
    }

    pub fn is_leading(&self, elapsed: Duration) -> bool {
        self.elector.authority().role(Instant(elapsed - self.born)) == Role::Leading
    }

    pub fn terminate(&mut self, elapsed: Duration) {
        self.machine.drain();
        self.stop_by.get_or_insert(elapsed + GRACE_PERIOD);
        self.wake_at = elapsed;
    }

    /// The commands of the election and of the machine, or `None` once the process has exited.
    pub fn advance(&mut self, now: Now) -> Option<[Vec<Command>; 2]> {
        let is_out_of_time = self.stop_by.is_some_and(|stop_by| stop_by <= self.born + now.mono.0);
        if self.machine.is_drained() && !self.is_resigning {
            if self.machine.has_write_in_doubt(now.mono) {
                return None;
            }
            self.is_resigning = true;
            self.elector.resign(now);
            self.may_write_until = Duration::ZERO;
        }
        if is_out_of_time || self.elector.has_resigned() {
            return None;
        }
        self.machine.set_authority(self.elector.authority(), now);
        let commands = [self.elector.advance(now), self.machine.advance(now)];
        let wake = self.machine.next_wake().min(self.elector.next_wake()).max(now.mono);
        self.wake_at = self.born.saturating_add(wake.0).min(self.stop_by.unwrap_or(Duration::MAX));
        Some(commands)
    }
}
