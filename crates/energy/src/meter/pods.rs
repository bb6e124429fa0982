//! The pods, and those that were deleted too lately for every account to have seen them.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarlock_core::gang::PodGroup;
use oarlock_core::pod::Pod;
use oarlock_core::time::after;
use oarlock_core::{Key, Object, SignedDuration, Timestamp};

use crate::group::POD_LABELS;
use crate::ledger::Sighting;
use crate::workload::Accounted;

pub(super) const MEMORY: SignedDuration = SignedDuration::from_mins(5);

type Shared = Arc<Object<Pod>>;
/// A namespace, a label and its value. With an empty label, the whole namespace.
type Bucket = (Arc<str>, &'static str, String);

#[derive(Default)]
pub(super) struct Pods {
    live: BTreeMap<Key, Shared>,
    /// Since the last step. An engine learns the time only in a step.
    departing: Vec<Shared>,
    departed: BTreeMap<Key, Vec<(Timestamp, Shared)>>,
    /// As of the start of the round.
    buckets: BTreeMap<Bucket, Vec<(Shared, Option<Timestamp>)>>,
    pub indexed_at: Timestamp,
    /// Each PodGroup's queue, and when the group was found to be gone.
    queues: BTreeMap<Key, (String, Option<Timestamp>)>,
}

impl Pods {
    pub fn observe(&mut self, key: &Key, pod: Option<Shared>) {
        let old = self.live.remove(key);
        self.departing.extend(old.filter(|old| pod.as_ref().is_none_or(|new| new.meta.uid != old.meta.uid)));
        self.live.extend(pod.map(|pod| (key.clone(), pod)));
    }

    pub fn observe_group(&mut self, key: &Key, group: Option<Arc<Object<PodGroup>>>) {
        match group {
            Some(group) => drop(self.queues.insert(key.clone(), (group.record.queue.clone(), None))),
            None => self.queues.get_mut(key).into_iter().for_each(|(_, gone)| *gone = Some(self.indexed_at)),
        }
    }

    pub fn note_departures(&mut self, now: Timestamp) {
        for pod in self.departing.drain(..) {
            self.departed.entry(pod.meta.key.clone()).or_default().push((now, pod));
        }
    }

    pub fn index(&mut self, has_accounts: bool, workloads: &[Accounted], now: Timestamp) {
        self.departed.retain(|_, pods| {
            pods.retain(|(at, _)| has_accounts && now <= after(*at, MEMORY));
            !pods.is_empty()
        });
        self.queues.retain(|_, (_, gone)| gone.is_none_or(|at| now <= after(at, MEMORY)));
        (self.buckets, self.indexed_at) = (BTreeMap::new(), now);
        let live = self.live.values().filter(|_| has_accounts).map(|pod| (pod, None));
        for (pod, departed) in live.chain(self.departed.values().flatten().map(|(at, pod)| (pod, Some(*at)))) {
            let labels = workloads.iter().map(|kind| kind.pod_label).chain([POD_LABELS[0]]);
            for (label, value) in labels.filter_map(|label| Some((label, pod.meta.label(label)?))).chain([("", "")]) {
                let bucket = (pod.meta.key.namespace.clone(), label, value.to_owned());
                self.buckets.entry(bucket).or_default().push((pod.clone(), departed));
            }
        }
    }

    pub fn labelled(
        &self,
        namespace: &Arc<str>,
        label: &'static str,
        value: &str,
    ) -> impl Iterator<Item = Sighting<'_>> + use<'_> {
        let bucket = self.buckets.get(&(namespace.clone(), label, value.to_owned()));
        bucket.into_iter().flatten().map(|(pod, departed)| Sighting { pod, departed: *departed })
    }

    /// The namespace and value of each bucket of a label.
    pub fn values_of(&self, label: &str) -> impl Iterator<Item = Key> {
        let buckets = self.buckets.keys().filter(move |(_, of, _)| *of == label);
        buckets.map(|(namespace, _, value)| Key::new(namespace, value))
    }

    pub fn named(&self, key: &Key) -> Vec<Sighting<'_>> {
        let departed =
            self.departed.get(key).into_iter().flatten().map(|(at, pod)| Sighting { pod, departed: Some(*at) });
        departed.chain(self.live.get(key).map(|pod| Sighting { pod, departed: None })).collect()
    }

    pub fn queue_of(&self, pod: &Object<Pod>) -> Option<&str> {
        let (queue, _) = self.queues.get(&pod.meta.key.sibling(pod.record.scheduling.group.as_ref()?))?;
        Some(queue)
    }
}

pub(super) fn by_uid<'a>(pods: impl Iterator<Item = Sighting<'a>>) -> BTreeMap<&'a str, Sighting<'a>> {
    pods.map(|sighting| (sighting.pod.meta.uid.as_str(), sighting)).collect()
}
