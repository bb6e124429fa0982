//! The cache, with a note of what has changed in it.

use std::sync::Arc;

use oarlock_core::cache::{Cache, Stored, Topic};
use oarlock_core::{Key, Kind, Ref};

pub struct Mirror {
    pub cache: Cache,
    changes: Vec<(Ref, Vec<Topic>)>,
}

impl Mirror {
    pub fn new(cache: Cache) -> Self {
        Self { cache, changes: Vec::new() }
    }

    /// 0 for an object that is not cached.
    pub fn version(&self, kind: &Kind, key: &Key) -> u64 {
        self.cache.get(kind, key).map_or(0, |stored| stored.meta().version)
    }

    pub fn put(&mut self, kind: &'static Kind, stored: Arc<dyn Stored>) {
        self.set(kind, stored.meta().key.clone(), Some(stored));
    }

    pub fn put_if_newer(&mut self, kind: &'static Kind, stored: Arc<dyn Stored>) {
        if stored.meta().version > self.version(kind, &stored.meta().key) {
            self.put(kind, stored);
        }
    }

    pub fn remove(&mut self, kind: &'static Kind, key: &Key) {
        self.set(kind, key.clone(), None);
    }

    fn set(&mut self, kind: &'static Kind, key: Key, stored: Option<Arc<dyn Stored>>) {
        let topics = self.cache.set(kind, &key, stored);
        if !topics.is_empty() {
            self.changes.push((Ref { kind, key }, topics));
        }
    }

    pub fn take_changes(&mut self) -> Vec<(Ref, Vec<Topic>)> {
        std::mem::take(&mut self.changes)
    }
}
