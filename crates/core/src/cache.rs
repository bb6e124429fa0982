//! One store of compact records for each kind, shared by all planners.
//!
//! This module knows nothing of watches or versions. It keeps what it is given and says which topics changed.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::catch_unwind;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::kind::{Key, Kind};
use crate::object::{Meta, Object, Record};
use crate::planner::Watch;

/// Something that a planner can read, and so be woken by. A collision costs one needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

impl Topic {
    fn of(parts: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn object(kind: &Kind, key: &Key) -> Self {
        Self::of((0, kind.plural, key))
    }

    /// Any change to any member of a bucket.
    pub(crate) fn contents(kind: &Kind, index: &str, bucket: &str) -> Self {
        Self::of((1, kind.plural, index, bucket))
    }

    /// An object joins or leaves a bucket.
    pub(crate) fn membership(kind: &Kind, index: &str, bucket: &str) -> Self {
        Self::of((2, kind.plural, index, bucket))
    }

    pub fn claim(slot: &str) -> Self {
        Self::of((3, slot))
    }
}

/// An [`Object`] of any kind.
pub trait Stored: Any + Send + Sync {
    fn meta(&self) -> &Meta;

    /// Whether a planner could tell the two apart, other than by their versions.
    fn differs_from(&self, other: &dyn Stored) -> bool;
}

impl<R: PartialEq + Send + Sync + 'static> Stored for Object<R> {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn differs_from(&self, other: &dyn Stored) -> bool {
        other.downcast::<R>().is_none_or(|other| {
            let Meta { key: _, version: _, uid, created, deleting, owners, labels, annotations } = &self.meta;
            let old = &other.meta;
            (&self.record, uid, created, deleting) != (&other.record, &old.uid, &old.created, &old.deleting)
                || (owners, labels, annotations) != (&old.owners, &old.labels, &old.annotations)
        })
    }
}

impl dyn Stored {
    pub fn downcast<R: 'static>(&self) -> Option<&Object<R>> {
        (self as &dyn Any).downcast_ref()
    }
}

/// `None` for an object that could not be decoded, which then counts as absent.
pub fn typed<R: Record>(stored: &Arc<dyn Stored>) -> Option<Arc<Object<R>>> {
    (stored.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// Stands in for a record that could not be read, and says why.
#[derive(Debug, PartialEq, Eq)]
pub struct Undecodable(pub String);

pub(crate) fn decode_stored<R: Record>(object: &Value) -> Arc<dyn Stored> {
    let decoded = catch_unwind(|| Object::<R>::decode(object)).unwrap_or_else(|_| Err("decoding it panicked".into()));
    match decoded {
        Ok(decoded) => Arc::new(decoded),
        Err(why) => Arc::new(Object { meta: Meta::of(object), record: Undecodable(why) }),
    }
}

pub(crate) const BY_OWNER: &str = "owner";

/// Sorts the objects of one kind into named buckets.
pub struct Index<R> {
    pub name: &'static str,
    /// `None` leaves the object out.
    pub bucket: fn(&Object<R>) -> Option<String>,
    /// The order within a bucket. Ties go by name.
    pub order: fn(&Object<R>) -> Timestamp,
}

impl<R: Record> Index<R> {
    pub(crate) const BY_OWNER: Self = Self::new(BY_OWNER, |object| object.meta.owners.first().map(ToString::to_string));

    /// Oldest first.
    pub const fn new(name: &'static str, bucket: fn(&Object<R>) -> Option<String>) -> Self {
        Self { name, bucket, order: |object| object.meta.created }
    }

    pub(crate) fn erase(&self) -> AnyIndex {
        let Self { name, bucket, order } = *self;
        let place = move |stored: &dyn Stored| {
            let object = stored.downcast::<R>()?;
            Some((bucket(object)?, order(object)))
        };
        AnyIndex { name, place: Arc::new(place) }
    }
}

type Place = (String, Timestamp);
type Placer = dyn Fn(&dyn Stored) -> Option<Place> + Send + Sync;
type Bucket = BTreeSet<(Timestamp, Key)>;

#[derive(Clone)]
pub struct AnyIndex {
    pub(crate) name: &'static str,
    place: Arc<Placer>,
}

/// How many deleted objects a store remembers. Planners look within moments.
const DEPARTED: usize = 1024;

struct Store {
    /// Newest first.
    departed: Option<VecDeque<Arc<dyn Stored>>>,
    objects: BTreeMap<Key, Arc<dyn Stored>>,
    indexes: Vec<(AnyIndex, BTreeMap<String, Bucket>)>,
}

pub struct Cache {
    stores: BTreeMap<&'static Kind, Store>,
}

impl Cache {
    /// `watches` must be [merged](Watch::merge).
    pub fn new(watches: &[Watch]) -> Self {
        let store = |watch: &Watch| Store {
            departed: watch.keeps_departed.then(VecDeque::new),
            objects: BTreeMap::new(),
            indexes: watch.indexes.iter().map(|index| (index.clone(), BTreeMap::new())).collect(),
        };
        Self { stores: watches.iter().map(|watch| (watch.kind, store(watch))).collect() }
    }

    pub fn get(&self, kind: &Kind, key: &Key) -> Option<&Arc<dyn Stored>> {
        self.stores.get(kind)?.objects.get(key)
    }

    pub fn all(&self, kind: &Kind) -> impl Iterator<Item = &Arc<dyn Stored>> + use<'_> {
        self.stores.get(kind).into_iter().flat_map(|store| store.objects.values())
    }

    pub(crate) fn departed(&self, kind: &Kind, key: &Key) -> Option<&Arc<dyn Stored>> {
        self.stores.get(kind)?.departed.as_ref()?.iter().find(|stored| stored.meta().key == *key)
    }

    pub fn sizes(&self) -> impl Iterator<Item = (&'static Kind, usize)> {
        self.stores.iter().map(|(kind, store)| (*kind, store.objects.len()))
    }

    pub(crate) fn bucket(&self, kind: &Kind, index: &str, bucket: &str) -> Option<&Bucket> {
        let (_, buckets) = self.stores.get(kind)?.indexes.iter().find(|(known, _)| known.name == index)?;
        buckets.get(bucket)
    }

    /// Stores the object, or with `None` removes it. Returns the topics that changed.
    pub fn set(&mut self, kind: &Kind, key: &Key, new: Option<Arc<dyn Stored>>) -> Vec<Topic> {
        let Some(store) = self.stores.get_mut(kind) else { return Vec::new() };
        let old = match &new {
            Some(new) => store.objects.insert(key.clone(), new.clone()),
            None => store.objects.remove(key),
        };
        let changed = match (&old, &new) {
            (Some(old), Some(new)) => new.differs_from(&**old),
            (old, new) => old.is_some() != new.is_some(),
        };
        if !changed {
            return Vec::new();
        }
        if let (Some(departed), Some(old), None) = (&mut store.departed, &old, &new) {
            departed.truncate(DEPARTED - 1);
            departed.push_front(old.clone());
        }
        let mut topics = vec![Topic::object(kind, key)];
        for (index, buckets) in &mut store.indexes {
            let [from, to] = [&old, &new].map(|object| object.as_deref().and_then(&*index.place));
            for (bucket, _) in from.iter().chain(&to) {
                topics.push(Topic::contents(kind, index.name, bucket));
                topics.extend((from != to).then(|| Topic::membership(kind, index.name, bucket)));
            }
            if from != to {
                relocate(buckets, key, from, to);
            }
        }
        topics
    }
}

fn relocate(buckets: &mut BTreeMap<String, Bucket>, key: &Key, from: Option<Place>, to: Option<Place>) {
    if let Some((name, order)) = from
        && let Some(bucket) = buckets.get_mut(&name)
    {
        bucket.remove(&(order, key.clone()));
        if bucket.is_empty() {
            buckets.remove(&name);
        }
    }
    if let Some((name, order)) = to {
        buckets.entry(name).or_default().insert((order, key.clone()));
    }
}
