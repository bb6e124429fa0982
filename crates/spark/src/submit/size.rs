//! Sizes as Spark writes them: a whole number and a binary unit, such as `512m` or `2gb`.

use oarlock_core::Quantity;

use super::conf::Fault;

const MEBIBYTE: u32 = 20;

/// In whole MiB, rounded down. A bare number is MiB.
pub fn mebibytes(text: &str) -> Result<u64, Fault> {
    bytes(text, MEBIBYTE).map(|bytes| bytes >> MEBIBYTE)
}

/// As [`mebibytes`], for the few properties in which a bare number is bytes.
pub fn mebibytes_from_bytes(text: &str) -> Result<u64, Fault> {
    bytes(text, 0).map(|bytes| bytes >> MEBIBYTE)
}

/// The size of a heap, which can't be empty.
pub fn heap(text: &str) -> Result<u64, Fault> {
    match mebibytes(text)? {
        0 => Err(Fault::new("is less than 1m", "give a size such as \"1g\"")),
        size => Ok(size),
    }
}

/// Whether `-Xmx` reads a size as Spark does. Spark passes it on verbatim, so `1gb` or `1024` would stop the JVM.
pub fn suits_the_jvm(text: &str) -> bool {
    let number = text.strip_suffix(['k', 'm', 'g', 't', 'K', 'M', 'G', 'T']);
    number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A `memoryLimit`: a size with one of Spark's units, or else a Kubernetes quantity.
pub fn limit(text: &str) -> Result<Quantity, Fault> {
    let (number, unit) = split(text);
    let quantity = match shift(unit) {
        Some(0) => number.parse(),
        Some(_) => format!("{number}{}i", unit[..1].to_ascii_uppercase()).parse(),
        None => text.parse(),
    };
    quantity.map_err(|_| Fault::new("is not a size", "give one such as \"4g\" or \"4Gi\""))
}

fn bytes(text: &str, bare_shift: u32) -> Result<u64, Fault> {
    let (number, unit) = split(text.trim());
    let shift = if unit.is_empty() { Some(bare_shift) } else { shift(unit) };
    let (Some(shift), true) = (shift, !number.is_empty() && !number.contains('.')) else {
        return Err(Fault::new("is not a size that Spark reads", respelled(number, unit)));
    };
    // Spark counts bytes in a signed 64-bit number.
    let bytes = number.parse::<i64>().ok().and_then(|number| number.checked_mul(1 << shift));
    bytes.map(i64::unsigned_abs).ok_or_else(|| Fault::new("is too large", "give a size such as \"4g\""))
}

fn split(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

fn shift(unit: &str) -> Option<u32> {
    match unit.to_ascii_lowercase().as_str() {
        "b" => Some(0),
        "k" | "kb" => Some(10),
        "m" | "mb" => Some(20),
        "g" | "gb" => Some(30),
        "t" | "tb" => Some(40),
        "p" | "pb" => Some(50),
        _ => None,
    }
}

/// The size that `1.5g` or `2Gi` was meant to be.
fn respelled(number: &str, unit: &str) -> String {
    let unit = unit.trim().to_ascii_lowercase().replacen('i', "", 1);
    let meant = limit(&format!("{number}{unit}")).ok().filter(|_| shift(&unit).is_some());
    match meant.map_or(0, |meant| (meant.millis() / 1000) >> MEBIBYTE) {
        0 => "write a whole number and a unit, such as \"512m\" or \"4g\"".to_owned(),
        size if size.is_multiple_of(1024) => format!("write \"{}g\"", size / 1024),
        size => format!("write \"{size}m\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_and_round_down() {
        let cases =
            [("512m", 512), ("1G", 1024), ("2gb", 2048), ("100", 100), ("2047k", 1), ("5b", 0), (" 1t ", 1 << 20)];
        for (text, expected) in cases {
            assert_eq!(mebibytes(text), Ok(expected), "{text}");
        }
        assert_eq!(mebibytes_from_bytes("3145728"), Ok(3));
    }

    #[test]
    fn a_refusal_spells_out_what_was_meant() {
        let cases = [
            ("1.5g", "write \"1536m\""),
            ("2Gi", "write \"2g\""),
            ("512MiB", "write \"512m\""),
            ("4 GB", "write \"4g\""),
            ("-1g", "write a whole number"),
            ("", "write a whole number"),
            ("1é", "write a whole number"),
            ("8192p", "give a size"),
            ("99999999999999999999", "give a size"),
        ];
        for (text, hint) in cases {
            let fault = mebibytes(text).unwrap_err();
            assert!(fault.hint.starts_with(hint), "{text}: {fault:?}");
        }
    }

    #[test]
    fn a_limit_takes_either_notation() {
        for (text, expected) in
            [("2g", "2Gi"), ("1.5GB", "1536Mi"), ("512m", "512Mi"), ("3Gi", "3Gi"), ("1000", "1000")]
        {
            assert_eq!(limit(text).unwrap().to_string(), expected, "{text}");
        }
        assert!(limit("lots").is_err() && limit("g").is_err());
    }
}
