//! Dependencies between named things.

/// The position of one that can never start, given each name and the names that it needs. Unknown names are skipped.
pub fn stuck_in_cycle(needs: &[(&str, &[String])]) -> Option<usize> {
    let mut waiting: std::collections::BTreeSet<&str> = needs.iter().map(|(name, _)| *name).collect();
    loop {
        let before = waiting.len();
        for (name, earlier) in needs {
            if earlier.iter().all(|earlier| !waiting.contains(&**earlier)) {
                waiting.remove(name);
            }
        }
        if waiting.len() == before {
            return needs.iter().position(|(name, _)| waiting.contains(name));
        }
    }
}
