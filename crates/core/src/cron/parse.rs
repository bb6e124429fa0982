//! The grammar of a schedule, less its time zone.

use std::ops::RangeInclusive;

use jiff::SignedDuration;

use super::{Calendar, CronError, Rule, Values};

struct Field {
    name: &'static str,
    range: RangeInclusive<u64>,
    /// For the values from the start of the range.
    words: &'static [&'static str],
}

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

const MINUTE: Field = Field { name: "minute", range: 0..=59, words: &[] };
const HOUR: Field = Field { name: "hour", range: 0..=23, words: &[] };
const DAY: Field = Field { name: "day of the month", range: 1..=31, words: &[] };
const MONTH: Field = Field { name: "month", range: 1..=12, words: MONTHS };
const WEEKDAY: Field =
    Field { name: "day of the week", range: 0..=6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

fn error(reason: String, hint: &str) -> CronError {
    CronError { reason, hint: hint.to_owned() }
}

pub(super) fn rule(text: &str) -> Result<Rule, CronError> {
    if let Some(interval) = text.strip_prefix("@every ") {
        let hint = "write it with the units `h`, `m` and `s`, as in `@every 1h30m`";
        let length = go_duration(interval).ok_or_else(|| error(format!("{interval:?} is no duration"), hint))?;
        return Ok(Rule::Every(SignedDuration::from_secs(length.as_secs().max(1))));
    }
    let fields = match text {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        _ if text.starts_with('@') => {
            let hint = "use `@hourly`, `@daily`, `@weekly`, `@monthly`, `@yearly` or `@every 10m`";
            return Err(error(format!("there is no descriptor {text:?}"), hint));
        }
        _ => text,
    };
    let fields: Vec<_> = fields.split_whitespace().collect();
    let [minutes, hours, days, months, weekdays] = fields[..] else {
        let hint = "write minute, hour, day of the month, month and day of the week, as in `30 2 * * mon-fri`";
        return Err(error(format!("it needs 5 fields and has {}", fields.len()), hint));
    };
    Ok(Rule::Calendar(Calendar {
        minutes: MINUTE.list(minutes)?,
        hours: HOUR.list(hours)?,
        days: DAY.list(days)?,
        months: MONTH.list(months)?,
        weekdays: WEEKDAY.list(weekdays)?,
    }))
}

impl Field {
    fn list(&self, text: &str) -> Result<Values, CronError> {
        text.split(',').filter(|term| !term.is_empty()).try_fold(Values::default(), |all, term| {
            let values = self.term(term).ok_or_else(|| self.refuse(term))?;
            Ok(Values { bits: all.bits | values.bits, is_wildcard: all.is_wildcard || values.is_wildcard })
        })
    }

    /// `*`, `5` or `1-5`, each with or without a step such as `/2`.
    fn term(&self, text: &str) -> Option<Values> {
        let (span, step) = match text.split_once('/') {
            Some((span, step)) => (span, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (text, None),
        };
        let is_star = matches!(span.split('-').next(), Some("*" | "?"));
        let (first, last) = match span.split_once('-') {
            _ if is_star => (*self.range.start(), *self.range.end()),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if step.is_some() => (self.value(span)?, *self.range.end()),
            None => (self.value(span)?, self.value(span)?),
        };
        let step: usize = step.unwrap_or(1);
        let bits = (first..=last).step_by(step).fold(0, |bits, value| bits | 1 << value);
        (first <= last).then_some(Values { bits, is_wildcard: is_star && step == 1 })
    }

    fn value(&self, text: &str) -> Option<u64> {
        let named = self.words.iter().zip(self.range.clone()).find(|(word, _)| text.eq_ignore_ascii_case(word));
        named.map(|(_, value)| value).or_else(|| text.parse().ok()).filter(|value| self.range.contains(value))
    }

    fn refuse(&self, term: &str) -> CronError {
        let (first, last) = (self.range.start(), self.range.end());
        let words = match self.words {
            [first, .., last] => format!(" or `{first}` to `{last}`"),
            _ => String::new(),
        };
        CronError {
            reason: format!("{term:?} is no {}", self.name),
            hint: format!("use {first} to {last}{words}, `*`, a rising range such as `1-5`, or a step such as `*/2`"),
        }
    }
}

/// As Go reads a duration: a sign, then decimal numbers with units in any order, up to about 292 years in all.
fn go_duration(text: &str) -> Option<SignedDuration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let mut nanoseconds = 0_i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit: i64 = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };
        let amount = (number.parse::<f64>().ok()? * unit as f64).round();
        nanoseconds = nanoseconds.checked_add((amount < i64::MAX as f64).then_some(amount as i64)?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(SignedDuration::from_nanos(if text.starts_with('-') { -nanoseconds } else { nanoseconds }));
        }
    }
}
