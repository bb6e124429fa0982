//! Which node a pod may run on, and which is best.
//!
//! **Invariant:** [`Snapshot::pick`] returns only a node on which the pod passes every filter, given every pod that
//! was [added](Snapshot::add). Adding a pod and removing it again leaves no trace, so a gang or an eviction can be
//! tried and undone.
//!
//! This module knows nothing of gangs or queues, and does not watch pods: its caller says which pod is where.

mod affinity;
mod census;
mod filter;
mod memo;
mod node;
mod records;
mod score;
mod search;
mod spread;
mod storage;
mod unfit;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use oarlock_core::cache::{Stored, typed};
use oarlock_core::matching::Labels;
use oarlock_core::object::Namespace;
use oarlock_core::pod::Pod;
use oarlock_core::resources::Resources;
use oarlock_core::selector::Selector;
use oarlock_core::{Key, Kind, Object, Record, Uid, Watch};

use self::census::Census;
pub use self::node::NodeState;
use self::node::{NodeId, Nodes};
pub use self::records::Node;
pub use self::score::Scores;
use self::search::Memos;
pub use self::search::Pick;
pub use self::storage::Preparation;
use self::storage::Storage;
pub use self::unfit::{Reason, Unfit};

pub type PodRef = Arc<Object<Pod>>;
pub type NodeName = Arc<str>;

/// Everything that [`Snapshot::observe`] needs to see.
pub fn watches() -> Vec<Watch> {
    [Watch::of::<Node>(), Watch::of::<Namespace>()].into_iter().chain(storage::watches()).collect()
}

/// The nodes, the pods on them, and the volumes that pods can use.
pub struct Snapshot {
    scores: Scores,
    nodes: Nodes,
    whereabouts: HashMap<Uid, NodeId>,
    namespaces: Namespaces,
    census: Census,
    storage: Storage,
    memos: RefCell<Memos>,
}

impl Snapshot {
    pub fn new(scores: Scores) -> Self {
        Self {
            scores,
            nodes: Nodes::default(),
            whereabouts: HashMap::new(),
            namespaces: Namespaces::default(),
            census: Census::default(),
            storage: Storage::default(),
            memos: RefCell::default(),
        }
    }

    /// Places pods only on the nodes that match. The others still count for affinity and spread.
    pub fn serve_only(&mut self, nodes: Option<Selector>) {
        self.nodes.serve_only(nodes);
        self.memos.take();
    }

    /// Takes in a change to an object, or with `None` its deletion. Returns whether placement could tell.
    pub fn observe(&mut self, kind: &Kind, key: &Key, new: Option<&Arc<dyn Stored>>) -> bool {
        if kind == Node::KIND {
            if !self.nodes.describe(&key.name, new.and_then(typed)) {
                return false;
            }
            self.memos.take();
        } else if kind == Namespace::KIND {
            if !self.namespaces.set(&key.name, new.map(|namespace| &namespace.meta().labels)) {
                return false;
            }
            self.census.forget_counts();
        } else {
            return self.storage.observe(kind, key, new);
        }
        true
    }

    /// Counts a pod on a node, in place of any earlier record of it. That is for every pod that has not ended, of any
    /// scheduler: bound, terminating, being bound or only tried. One that is not bound yet is given its volumes.
    pub fn add(&mut self, pod: &PodRef, node: &str) {
        let chosen = self.storage.take_choices(&pod.meta.uid).filter(|chosen| *chosen.node == *node);
        self.remove(&pod.meta.uid);
        let id = self.nodes.entry(node);
        self.storage.add(pod, &self.nodes[id], chosen);
        self.census.count(pod, id, 1, &self.namespaces);
        self.nodes.change(id, |node| node.add(pod));
        self.whereabouts.insert(pod.meta.uid.clone(), id);
    }

    /// Keeps a pod's room and ports on a node from pods of the same or a lower priority, while its victims leave.
    pub fn nominate(&mut self, pod: &PodRef, node: &str) {
        self.remove(&pod.meta.uid);
        let id = self.nodes.entry(node);
        self.nodes.change(id, |node| node.nominees.push(pod.clone()));
        self.whereabouts.insert(pod.meta.uid.clone(), id);
    }

    /// Undoes [`add`](Self::add) or [`nominate`](Self::nominate), and returns what was given to it.
    pub fn remove(&mut self, uid: &Uid) -> Option<(PodRef, NodeName)> {
        let id = self.whereabouts.remove(uid)?;
        let name = self.nodes[id].name().clone();
        if let Some(nominee) = self.nodes.change(id, |node| node.withdraw(uid)) {
            return Some((nominee, name));
        }
        let pod = self.nodes.change(id, |node| node.remove(uid))?;
        self.census.count(&pod, id, -1, &self.namespaces);
        self.storage.remove(&pod);
        Some((pod, name))
    }

    /// Counts room on a node as used, until it is [released](Self::release).
    pub fn hold(&mut self, node: &str, room: &Resources) {
        let id = self.nodes.entry(node);
        self.nodes.change(id, |node| node.held += room);
    }

    pub fn release(&mut self, node: &str, room: &Resources) {
        let id = self.nodes.entry(node);
        self.nodes.change(id, |node| node.held -= room);
    }

    /// What is left to do before a pod that was [added](Self::add) can be bound. Ask only once its whole gang fits,
    /// and again when a claim or a volume changes.
    pub fn preparation(&self, pod: &Object<Pod>) -> Preparation {
        match self.whereabouts.get(&pod.meta.uid) {
            Some(id) => self.storage.preparation(pod, &self.nodes[*id]),
            None => Preparation::ChooseAgain("the pod has no node".into()),
        }
    }

    /// The nodes that exist and are served.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes.served().map(|(_, node)| node)
    }

    pub fn node(&self, name: &str) -> Option<&NodeState> {
        self.nodes.id(name).map(|id| &self.nodes[id]).filter(|node| node.exists())
    }

    /// Where a pod was added or nominated.
    pub fn node_of(&self, pod: &Uid) -> Option<&NodeName> {
        self.whereabouts.get(pod).map(|id| self.nodes[*id].name())
    }

    /// The sum over [`nodes`](Self::nodes).
    pub fn allocatable(&self) -> &Resources {
        self.nodes.allocatable()
    }
}

static NO_LABELS: Labels = Labels::new();

#[derive(Default)]
struct Namespaces(BTreeMap<Arc<str>, Labels>);

impl Namespaces {
    fn labels(&self, name: &str) -> &Labels {
        self.0.get(name).unwrap_or(&NO_LABELS)
    }

    /// Returns whether the labels changed.
    fn set(&mut self, name: &Arc<str>, labels: Option<&Labels>) -> bool {
        let old = match labels {
            Some(labels) => self.0.insert(name.clone(), labels.clone()),
            None => self.0.remove(name),
        };
        old.as_ref() != labels
    }
}
