//! A set of pod indexes, stored as ranges such as `0-63,65`.

use std::collections::BTreeSet;

/// Stored text is not trusted to be small.
const HIGHEST: u32 = 100_000;

pub fn parse(text: &str) -> BTreeSet<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse::<u32>().ok()?.min(HIGHEST))
    };
    text.split(',').filter_map(range).flatten().take(HIGHEST as usize).collect()
}

pub fn spell(indexes: &BTreeSet<u32>) -> String {
    let indexes: Vec<_> = indexes.iter().copied().collect();
    let ranges = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_read_back_as_they_were_spelled() {
        for text in ["", "0", "0-1", "0-63,65,70-71"] {
            assert_eq!(spell(&parse(text)), text);
        }
        assert_eq!(parse("x,3-1,7,0-4294967295").len(), HIGHEST as usize - 1);
    }
}
