//! What an unquoted word means to kubectl, which reads YAML 1.1 as Go's library does.

use serde_json::{Number, Value};

/// `None` for the infinities and NaN, which JSON can't hold.
pub fn resolve(word: &str) -> Option<Value> {
    let is_infinite = matches!(word.strip_prefix(['+', '-']).unwrap_or(word), ".inf" | ".Inf" | ".INF");
    Some(match word {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if is_infinite || matches!(word, ".nan" | ".NaN" | ".NAN") => return None,
        _ => number(word).map_or_else(|| word.into(), Value::Number),
    })
}

fn number(word: &str) -> Option<Number> {
    word.strip_prefix(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.'))?;
    let word = word.replace('_', "");
    integer(&word).or_else(|| {
        let float: f64 = word.parse().ok()?;
        // On its way to JSON, 4.0 becomes 4.
        let is_whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        if is_whole { Some((float as i64).into()) } else { Number::from_f64(float) }
    })
}

fn integer(word: &str) -> Option<Number> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word).to_ascii_lowercase();
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x', ..] => (16, &unsigned[2..]),
        [b'0', b'o', ..] => (8, &unsigned[2..]),
        [b'0', b'b', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, &*unsigned),
        _ => (10, &*unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if word.starts_with('-') { -size } else { size })
}
