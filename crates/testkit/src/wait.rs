//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Only a failing test waits this long. A passing one may share two cores with a build and three JVMs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(240);

/// Calls `probe` until it finds something, and fails the test if that takes minutes.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, probe)
}

/// [`wait_for`], where the time limit is part of what is tested.
#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(limit, probe) {
        Some(found) => found,
        None => panic!("waited {limit:?} in vain for {what}"),
    }
}

/// Fails the test if `condition` is false at any look during `period`.
#[track_caller]
pub fn holds_for(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    let broken = poll(period, || (!condition()).then_some(()));
    assert!(broken.is_none(), "after {:?} it was no longer true that {what}", start.elapsed());
}

pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return Some(found);
        }
        let left = limit.checked_sub(start.elapsed())?;
        // Short waits stay exact, and long ones cheap.
        sleep((start.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(250)).min(left));
    }
}
