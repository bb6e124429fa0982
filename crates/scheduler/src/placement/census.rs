//! Who is where, kept up to date so that affinity and spread need not look at every pod for every pod.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use oarlock_core::pod::{Pod, PodSelector, PodTerm};
use oarlock_core::{Meta, Object};

use super::memo::Memo;
use super::node::{NodeId, Nodes};
use super::{Namespaces, Snapshot};

/// How many pods each node has. Nodes with none are left out.
pub(super) type Headcount = BTreeMap<NodeId, i64>;

/// The pods that match all of some selectors.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Crowd {
    pub selectors: Vec<PodSelector>,
    pub counts_terminating: bool,
}

impl Crowd {
    pub fn includes(&self, pod: &Meta, namespaces: &Namespaces) -> bool {
        (self.counts_terminating || pod.deleting.is_none())
            && self.selectors.iter().all(|selector| selector.matches(pod, |name| namespaces.labels(name)))
    }
}

#[derive(Default)]
pub(super) struct Census {
    /// A crowd is counted in full when a pod first asks for it, and then follows each change.
    crowds: RefCell<Memo<Crowd, Headcount>>,
    /// The terms of the pods on nodes, filed under a label that a pod needs in order to match them.
    terms: HashMap<Option<u64>, HashMap<PodTerm, Headcount>>,
}

impl Census {
    pub fn count(&mut self, pod: &Object<Pod>, node: NodeId, change: i64, namespaces: &Namespaces) {
        for (crowd, heads) in self.crowds.get_mut().iter_mut() {
            if crowd.includes(&pod.meta, namespaces) {
                adjust(heads, node, change);
            }
        }
        for term in &pod.record.scheduling.shape.pod_terms {
            let label = term.pods.labels.fixed_labels().next().map(label_id);
            let filed = self.terms.entry(label).or_default();
            let heads = filed.entry(term.clone()).or_default();
            adjust(heads, node, change);
            if heads.is_empty() {
                filed.remove(term);
            }
            if filed.is_empty() {
                self.terms.remove(&label);
            }
        }
    }

    pub fn forget_counts(&mut self) {
        self.crowds.take();
    }

    /// The terms of other pods that match `pod`, in no order, each with where those pods are.
    pub fn terms_about<'a>(
        &'a self,
        pod: &'a Meta,
        namespaces: &'a Namespaces,
    ) -> impl Iterator<Item = (&'a PodTerm, &'a Headcount)> {
        let labels = pod.labels.iter().map(|(key, value)| Some(label_id((key, value))));
        let filed = labels.chain([None]).filter_map(|label| self.terms.get(&label)).flatten();
        filed.filter(|(term, _)| term.pods.matches(pod, |name| namespaces.labels(name)))
    }
}

fn label_id(label: (&str, &str)) -> u64 {
    let mut hasher = DefaultHasher::new();
    label.hash(&mut hasher);
    hasher.finish()
}

fn adjust(heads: &mut Headcount, node: NodeId, change: i64) {
    let count = heads.remove(&node).unwrap_or(0) + change;
    heads.extend((count != 0).then_some((node, count)));
}

/// The values of one node label, numbered.
pub(super) struct Topology {
    domain_of: Vec<Option<u32>>,
    domains: usize,
}

impl Topology {
    fn new(key: &str, nodes: &Nodes) -> Self {
        let mut numbers = HashMap::new();
        let mut number = |value| {
            let next = numbers.len() as u32;
            *numbers.entry(value).or_insert(next)
        };
        let domain_of = nodes.slots().iter().map(|node| node.labels().get(key).map(&mut number)).collect();
        Self { domain_of, domains: numbers.len() }
    }
}

/// A number for each domain of a topology, such as each zone.
pub(super) struct Tally {
    topology: Arc<Topology>,
    pub counts: Vec<i64>,
}

impl Tally {
    /// `None` if the node lacks the label.
    pub fn domain(&self, node: NodeId) -> Option<usize> {
        self.topology.domain_of.get(node)?.map(|domain| domain as usize)
    }

    pub fn at(&self, node: NodeId) -> Option<i64> {
        self.domain(node).map(|domain| self.counts[domain])
    }

    /// Adds each node's pods to its domain, times the node's `weight`.
    pub fn add(&mut self, heads: &Headcount, weight: impl Fn(NodeId) -> i64) {
        for (node, count) in heads {
            if let Some(domain) = self.domain(*node) {
                self.counts[domain] += count * weight(*node);
            }
        }
    }
}

impl Snapshot {
    /// With zero for each domain.
    pub(super) fn tally(&self, topology_key: &str) -> Tally {
        let make = || (topology_key.to_owned(), Arc::new(Topology::new(topology_key, &self.nodes)));
        let topology = self.memos.borrow_mut().topologies.get_or_make(|key| key == topology_key, make).clone();
        Tally { counts: vec![0; topology.domains], topology }
    }

    pub(super) fn add_crowd(&self, tally: &mut Tally, crowd: &Crowd, weight: impl Fn(NodeId) -> i64) {
        let count = || {
            let heads = self.nodes.slots().iter().enumerate().filter_map(|(id, node)| {
                let count = node.pods().iter().filter(|pod| crowd.includes(&pod.meta, &self.namespaces)).count();
                (count > 0).then_some((id, count as i64))
            });
            (crowd.clone(), heads.collect())
        };
        tally.add(self.census.crowds.borrow_mut().get_or_make(|known| known == crowd, count), weight);
    }
}
