//! Times and durations as Kubernetes writes them.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Drops the fraction, which Go clients would drop on their next write.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// `time + wait`, stopping at the ends of the calendar: users can ask for waits of any length.
pub fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(if wait.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

/// Reads a positive duration such as `90s`, `10m` or `1h30m`.
///
/// # Errors
/// A sentence that quotes the text.
pub fn positive_duration(text: &str) -> Result<SignedDuration, String> {
    text.parse()
        .ok()
        .filter(SignedDuration::is_positive)
        .ok_or_else(|| format!("{text:?} is not a positive duration, such as `90s`, `10m` or `1h30m`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_a_positive_length() {
        assert_eq!(positive_duration("1h30m"), Ok(SignedDuration::from_mins(90)));
        assert_eq!(positive_duration("500ms"), Ok(SignedDuration::from_millis(500)));
        for bad in ["", "10", "0s", "-5s", "soon"] {
            assert!(positive_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn huge_waits_stop_at_the_end_of_time() {
        assert_eq!(after(Timestamp::UNIX_EPOCH, SignedDuration::from_secs(i64::MAX)), Timestamp::MAX);
        assert_eq!(after(Timestamp::UNIX_EPOCH, SignedDuration::from_secs(i64::MIN)), Timestamp::MIN);
    }
}
