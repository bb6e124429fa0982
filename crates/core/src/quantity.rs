//! Kubernetes' resource quantities, such as `500m` and `2Gi`.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::str::FromStr;

/// An amount that is never negative, in thousandths. Finer amounts round up, as Kubernetes rounds them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a Kubernetes quantity, such as `2`, `500m` or `4Gi`")]
pub struct NotAQuantity(String);

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub const fn from_units(units: u64) -> Self {
        Self(units as u128 * 1000)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis as u128)
    }

    pub const fn from_mebibytes(mebibytes: u64) -> Self {
        Self((mebibytes as u128 * 1000) << 20)
    }

    pub const fn millis(self) -> u128 {
        self.0
    }

    #[must_use]
    pub const fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count as u128))
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (factor, exponent) = scale(suffix)?;
        let scaled = digits.checked_mul(factor)?;
        let exponent = exponent.checked_add(3)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let power = 10u128.checked_pow(exponent.unsigned_abs())?;
        Some(Self(if exponent < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? }))
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    if let Some(step) = BINARY_SUFFIXES.iter().position(|binary| *binary == suffix) {
        return Some((1024 << (10 * step), 0));
    }
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((-9..).step_by(3));
    let named = decimal.into_iter().find(|(name, _)| *name == suffix).map(|(_, exponent)| exponent);
    Some((1, named.or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok())?))
}

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        Self::parse(text).ok_or_else(|| NotAQuantity(text.to_owned()))
    }
}

/// In the largest unit that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_multiple_of(1000) {
            return write!(f, "{}m", self.0);
        }
        let units = self.0 / 1000;
        match (units.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len()) {
            step if step > 0 && units > 0 => write!(f, "{}{}", units >> (10 * step), BINARY_SUFFIXES[step - 1]),
            _ => write!(f, "{units}"),
        }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_reads_and_prints() {
        let cases = [
            ("0", "0"),
            ("+2", "2"),
            ("0.5", "500m"),
            (".25", "250m"),
            ("1200m", "1200m"),
            ("1n", "1m"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("5k", "5000"),
            ("12e2", "1200"),
            ("1E", "976562500000000Ki"),
        ];
        for (text, printed) in cases {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), printed, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ".", "Gi", "-1", "1g", "1 Gi", "1.2.3", "1e", "1e99", "1e2147483647", "1é"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
