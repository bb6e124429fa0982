//! One copy of a value that many records hold, such as the shape of a thousand executors.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

/// Compares and hashes as its value does, but at once.
#[derive(Debug)]
pub struct Shared<T>(Arc<(u64, T)>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

impl<T: Eq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.0.hash(state);
    }
}

/// Hands out the copies. It saves memory and changes no result, so a pure function may use a global one.
pub(crate) struct Pool<T>(Mutex<HashSet<Shared<T>>>);

impl<T: Eq + Hash> Pool<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn share(&self, value: T) -> Shared<T> {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        let fresh = Shared(Arc::new((hasher.finish(), value)));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(first) = known.get(&fresh) {
            return first.clone();
        }
        // Sweeping only when the table is full, and leaving it half empty, costs a constant for each value.
        if known.len() == known.capacity() {
            known.retain(|shared| Arc::strong_count(&shared.0) > 1);
            let live = known.len();
            known.reserve(live);
        }
        known.insert(fresh.clone());
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_share_one_copy_and_unused_ones_go() {
        let pool = Pool::new();
        let kept = pool.share(0);
        (1..10_000).for_each(|value| drop(pool.share(value)));
        assert!(Arc::ptr_eq(&kept.0, &pool.share(0).0));
        assert!(pool.0.lock().unwrap().len() < 100);
    }
}
