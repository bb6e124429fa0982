//! A small cache of tables that are costly to work out again.

use std::collections::VecDeque;

/// Enough for the kinds of pod that are placed at one time. With 5,000 nodes a table is under 100 kB.
const CAPACITY: usize = 64;

/// Keeps the values that were used last.
pub(super) struct Memo<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K, V> Memo<K, V> {
    pub fn get_or_make(&mut self, is_wanted: impl Fn(&K) -> bool, make: impl FnOnce() -> (K, V)) -> &mut V {
        let known = self.0.iter().position(|(key, _)| is_wanted(key)).and_then(|at| self.0.remove(at));
        self.0.truncate(CAPACITY - 1);
        self.0.push_front(known.unwrap_or_else(make));
        &mut self.0[0].1
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut (K, V)> {
        self.0.iter_mut()
    }
}
