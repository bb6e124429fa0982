//! Kubernetes' rules for names, and ids that come out the same every time.

use std::borrow::Cow;
use std::fmt::Write;

use sha2::{Digest, Sha256};

/// 64 hex digits that depend on every part, and on where one part ends and the next begins.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().fold(String::with_capacity(64), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// The [`digest`] of `parts` as a UUID of version 8, the one for custom hashes.
pub fn uuid(parts: &[&str]) -> String {
    let hex = digest(parts);
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32])
}

fn is_lower_word(text: &str) -> bool {
    let allowed = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    allowed && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}

/// RFC 1123: namespaces, containers and volumes.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_lower_word(name)
}

/// RFC 1035: Services.
pub fn is_dns_1035_label(name: &str) -> bool {
    is_dns_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase())
}

/// Pods, ConfigMaps and most other objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_lower_word)
}

pub fn is_label_value(value: &str) -> bool {
    let inner = |c: char| matches!(c, '-' | '_' | '.');
    let allowed = value.chars().all(|c| c.is_ascii_alphanumeric() || inner(c));
    value.len() <= 63 && allowed && !value.starts_with(inner) && !value.ends_with(inner)
}

/// The key of a label or an annotation.
pub fn is_qualified_name(key: &str) -> bool {
    let (prefix_fits, name) =
        key.split_once('/').map_or((true, key), |(prefix, name)| (is_dns_subdomain(prefix), name));
    prefix_fits && !name.is_empty() && is_label_value(name)
}

/// Shortens `text` to `limit` bytes, and marks the cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let end = text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()));
    format!("{}…", &text[..end]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored ids derive from this. If it changes, running workloads are no longer adopted.
    #[test]
    fn digests_are_stable_and_keep_parts_apart() {
        assert_eq!(uuid(&["a", "b"]), "3c9d5910-45bc-8876-89d0-399bbfb05c6a");
        assert_ne!(digest(&["ab", ""]), digest(&["a", "b"]));
    }

    #[test]
    fn names_follow_their_rfcs() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        let cases = [
            ("pi", [true, true, true, true]),
            ("9pi", [false, true, true, true]),
            ("a.b", [false, false, true, true]),
            ("A_b", [false, false, false, true]),
            ("", [false, false, false, true]),
            ("a-", [false; 4]),
            ("../a", [false; 4]),
            (&longest, [true; 4]),
            (&too_long, [false, false, true, false]),
        ];
        for (name, expected) in cases {
            let rules = [is_dns_1035_label, is_dns_label, is_dns_subdomain, is_label_value];
            assert_eq!(rules.map(|rule| rule(name)), expected, "{name}");
        }
        assert!(is_qualified_name("example.com/Team") && !is_qualified_name("a/b/c") && !is_qualified_name("a/"));
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("héllo", 6), "héllo");
        assert_eq!(clip("héllo", 5), "h…");
    }
}
