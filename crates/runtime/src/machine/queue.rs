//! Which subjects to plan for next: those that a change has woken, and those whose timer is due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use oarlock_core::Ref;
use oarlock_core::cache::Topic;

use crate::clock::Instant;

#[derive(Default)]
pub struct WorkQueue {
    ready: VecDeque<Ref>,
    is_ready: BTreeSet<Ref>,
    timers: BTreeSet<(Instant, Ref)>,
    timer_of: BTreeMap<Ref, Instant>,
    readers: BTreeMap<Topic, BTreeSet<Ref>>,
    reads_of: BTreeMap<Ref, Vec<Topic>>,
}

impl WorkQueue {
    /// A subject that is in line already keeps its place.
    pub fn push(&mut self, subject: Ref) {
        if self.is_ready.insert(subject.clone()) {
            self.ready.push_back(subject);
        }
    }

    pub fn pop(&mut self) -> Option<Ref> {
        let subject = self.ready.pop_front()?;
        self.is_ready.remove(&subject);
        Some(subject)
    }

    pub fn len(&self) -> usize {
        self.ready.len()
    }

    /// Of two timers for one subject, the earlier wins.
    pub fn wake_at(&mut self, subject: &Ref, at: Instant) {
        if self.timer_of.get(subject).is_none_or(|set| at < *set) {
            self.clear_timer(subject);
            self.timers.insert((at, subject.clone()));
            self.timer_of.insert(subject.clone(), at);
        }
    }

    pub fn clear_timer(&mut self, subject: &Ref) {
        if let Some(at) = self.timer_of.remove(subject) {
            self.timers.remove(&(at, subject.clone()));
        }
    }

    pub fn next_timer(&self) -> Instant {
        self.timers.first().map_or(Instant::NEVER, |(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<Ref> {
        let mut due = Vec::new();
        while self.next_timer() <= now
            && let Some((_, subject)) = self.timers.pop_first()
        {
            self.timer_of.remove(&subject);
            due.push(subject);
        }
        due
    }

    /// Replaces what `subject` is woken by.
    pub fn subscribe(&mut self, subject: &Ref, mut topics: Vec<Topic>) {
        topics.sort_unstable();
        topics.dedup();
        if self.reads_of.get(subject) == Some(&topics) {
            return;
        }
        for topic in self.reads_of.remove(subject).unwrap_or_default() {
            if self.readers.get_mut(&topic).is_some_and(|readers| readers.remove(subject) && readers.is_empty()) {
                self.readers.remove(&topic);
            }
        }
        for topic in &topics {
            self.readers.entry(*topic).or_default().insert(subject.clone());
        }
        if !topics.is_empty() {
            self.reads_of.insert(subject.clone(), topics);
        }
    }

    /// Those who read `topic` and are not in line yet.
    pub fn readers(&self, topic: Topic) -> impl Iterator<Item = &Ref> {
        self.readers.get(&topic).into_iter().flatten().filter(|reader| !self.is_ready.contains(reader))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use oarlock_core::{Key, kind};

    use super::*;

    fn subject(name: &str) -> Ref {
        Ref { kind: kind::POD, key: Key::new("ns", name) }
    }

    #[test]
    fn wake_ups_merge_and_the_earliest_wins() {
        let at = |second| Instant(Duration::from_secs(second));
        let mut queue = WorkQueue::default();
        for (name, second) in [("a", 9), ("b", 5), ("a", 3), ("a", 7)] {
            queue.wake_at(&subject(name), at(second));
        }
        assert_eq!(queue.take_due(at(2)), []);
        queue.take_due(at(5)).into_iter().for_each(|due| queue.push(due));
        queue.push(subject("a"));
        assert_eq!([queue.pop(), queue.pop(), queue.pop()], [Some(subject("a")), Some(subject("b")), None]);
        assert_eq!(queue.next_timer(), Instant::NEVER);
    }

    #[test]
    fn a_subject_is_woken_only_by_what_it_last_read() {
        let (old, new) = (Topic::claim("old"), Topic::claim("new"));
        let mut queue = WorkQueue::default();
        queue.subscribe(&subject("a"), vec![old]);
        queue.subscribe(&subject("a"), vec![new, new]);
        assert_eq!((queue.readers(old).count(), queue.readers(new).count()), (0, 1));
        queue.subscribe(&subject("a"), Vec::new());
        assert!(queue.readers.is_empty() && queue.reads_of.is_empty());
    }
}
