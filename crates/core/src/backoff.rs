//! How long a failed workload waits before its next attempt.

use jiff::SignedDuration;

/// The longest wait, unless the interval itself is longer.
pub const CAP: SignedDuration = SignedDuration::from_mins(5);

/// A run this long shows that the workload can work, so earlier failures stop counting.
pub const HEALTHY_RUN: SignedDuration = SignedDuration::from_mins(10);

/// The failures in a row, once a run that lasted `ran_for` has failed too.
pub fn failures_in_a_row(earlier: u32, ran_for: SignedDuration) -> u32 {
    if ran_for >= HEALTHY_RUN { 1 } else { earlier.saturating_add(1) }
}

/// The wait, which counts from the failure.
pub fn delay(interval: SignedDuration, failures_in_a_row: u32) -> SignedDuration {
    let factor = i32::try_from(failures_in_a_row.max(1)).unwrap_or(i32::MAX);
    interval.saturating_mul(factor).min(CAP.max(interval))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_with_each_failure_up_to_the_cap() {
        let cases =
            [(10, 0, 10), (10, 1, 10), (10, 2, 20), (10, 30, 300), (10, 31, 300), (600, 3, 600), (10, u32::MAX, 300)];
        for (interval, failures, seconds) in cases {
            assert_eq!(delay(SignedDuration::from_secs(interval), failures).as_secs(), seconds);
        }
    }

    #[test]
    fn a_healthy_run_resets_the_count() {
        assert_eq!(failures_in_a_row(63, SignedDuration::from_secs(599)), 64);
        assert_eq!(failures_in_a_row(63, SignedDuration::from_secs(600)), 1);
    }
}
