//! The questions that a [`Snapshot`] answers about a pod that is not on a node.
//!
//! Pods of one shape share a table with a cell for each node, and a search works out again only the cells of nodes
//! that have changed since. Affinity, spread and volumes depend on more than the node, so they come after the table.

use std::sync::Arc;

use oarlock_core::Object;
use oarlock_core::pod::{NodeRules, Pod, Shape};
use oarlock_core::shared::Shared;

use super::affinity::Affinity;
use super::census::Topology;
use super::filter::{self, Verdict};
use super::memo::Memo;
use super::node::NodeId;
use super::spread::Spreading;
use super::storage::Needs;
use super::{NodeName, NodeState, Reason, Snapshot, score};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    Best,
    /// Packs pods as [`Snapshot::fits_when_empty`] does.
    First,
}

/// All of these are dropped when a Node object changes.
#[derive(Default)]
pub(super) struct Memos {
    standings: Memo<Shared<NodeRules>, Arc<[Standing]>>,
    fits: Memo<Shared<Shape>, Vec<Fit>>,
    pub topologies: Memo<String, Arc<Topology>>,
}

/// What a pod's node rules make of a node.
pub(super) struct Standing {
    pub is_selected: bool,
    pub is_tolerated: bool,
    /// `None` if the pod may never go there.
    score: Option<f32>,
}

#[derive(Clone, Copy, Default)]
struct Fit {
    /// Of the node, when the score was worked out.
    revision: u64,
    /// `None` if the pod does not fit.
    score: Option<f32>,
}

/// Executors that differ only in their claims still share a table.
fn share_fits(a: &Shared<Shape>, b: &Shared<Shape>) -> bool {
    a == b
        || (&a.node_rules, &a.images, &a.requests, &a.presumed_use, &a.host_ports)
            == (&b.node_rules, &b.images, &b.requests, &b.presumed_use, &b.host_ports)
}

/// One pod, and what the rest of the cluster means for it.
pub(super) struct Search<'a> {
    snapshot: &'a Snapshot,
    pod: &'a Object<Pod>,
    needs: Needs<'a>,
    spreading: Spreading<'a>,
    affinity: Affinity<'a>,
}

impl<'a> Search<'a> {
    /// Fails if no node at all could take the pod.
    pub fn new(snapshot: &'a Snapshot, pod: &'a Object<Pod>) -> Result<Self, Reason> {
        let needs = snapshot.needs(pod)?;
        snapshot.storage.exclusive_claims_are_free(pod)?;
        Ok(Self {
            snapshot,
            pod,
            needs,
            spreading: Spreading::new(snapshot, pod),
            affinity: Affinity::new(snapshot, pod),
        })
    }

    /// Every filter, without the shared table.
    pub fn check(&self, id: NodeId) -> Verdict<'a> {
        let (node, shape) = (&self.snapshot.nodes[id], &self.pod.record.scheduling.shape);
        filter::admits(node, &shape.node_rules)?;
        self.needs.are_in_reach(node)?;
        filter::has_room(node, shape)?;
        self.check_neighbours(id)?;
        self.check_last(node)
    }

    fn check_neighbours(&self, id: NodeId) -> Verdict<'a> {
        self.spreading.admits(id).and_then(|()| self.affinity.admits(id))
    }

    /// The costly filters, which a search runs only on a node that would otherwise be the best so far.
    fn check_last(&self, node: &NodeState) -> Verdict<'a> {
        filter::leaves_room_for_nominees(node, self.pod).and_then(|()| self.needs.are_met(node))
    }

    fn choose(&self, candidates: impl Iterator<Item = (NodeId, f64)>, pick: Pick) -> Option<NodeId> {
        let (mut best, mut to_beat) = (None, f64::NEG_INFINITY);
        for (id, score) in candidates {
            if score > to_beat && self.check_last(&self.snapshot.nodes[id]).is_ok() {
                (best, to_beat) = (Some(id), if pick == Pick::First { f64::INFINITY } else { score });
            }
        }
        best
    }

    fn run(&self, pick: Pick) -> Option<NodeId> {
        let (Snapshot { nodes, scores, memos, .. }, shape) = (self.snapshot, &self.pod.record.scheduling.shape);
        let standings = self.snapshot.standings(&shape.node_rules);
        let mut memos = memos.borrow_mut();
        let fits = memos.fits.get_or_make(|known| share_fits(known, shape), || (shape.clone(), Vec::new()));
        fits.resize(standings.len(), Fit::default());
        for (id, (fit, &revision)) in fits.iter_mut().zip(nodes.revisions()).enumerate() {
            if fit.revision != revision {
                let base = standings[id].score.filter(|_| filter::has_room(&nodes[id], shape).is_ok());
                *fit = Fit { revision, score: base.map(|base| base + scores.of_use(&nodes[id], shape, nodes) as f32) };
            }
        }
        let roomy = fits.iter().enumerate().filter_map(|(id, fit)| Some((id, f64::from(fit.score?))));
        if self.affinity.is_indifferent() && self.spreading.is_indifferent() {
            return self.choose(roomy, pick);
        }
        let mut candidates: Vec<_> = roomy.filter(|(id, _)| self.check_neighbours(*id).is_ok()).collect();
        score::add_relative(&mut candidates, scores.pod_affinity, |id| Some(self.affinity.preference(id)));
        score::add_relative(&mut candidates, scores.spread, |id| self.spreading.preference(id));
        self.choose(candidates.into_iter(), pick)
    }
}

impl Snapshot {
    /// A node on which the pod passes every filter. The pod itself must not have been [added](Self::add).
    pub fn pick(&self, pod: &Object<Pod>, pick: Pick) -> Option<NodeName> {
        Search::new(self, pod).ok()?.run(pick).map(|id| self.nodes[id].name().clone())
    }

    /// Whether the pod passes every filter on this node.
    pub fn fits(&self, pod: &Object<Pod>, node: &str) -> bool {
        let served = self.nodes.id(node).filter(|id| self.nodes[*id].is_served());
        served.is_some_and(|id| Search::new(self, pod).is_ok_and(|search| search.check(id).is_ok()))
    }

    /// The nodes that the pod may use, whatever runs there: those that its node rules and volumes allow.
    pub fn eligible<'a>(&'a self, pod: &'a Object<Pod>) -> impl Iterator<Item = &'a NodeState> {
        self.eligible_ids(pod).map(|id| &self.nodes[id])
    }

    fn eligible_ids<'a>(&'a self, pod: &'a Object<Pod>) -> impl Iterator<Item = NodeId> {
        let (standings, needs) = (self.standings(&pod.record.scheduling.shape.node_rules), self.needs(pod).ok());
        (0..standings.len()).filter(move |id| {
            standings[*id].score.is_some()
                && needs.as_ref().is_some_and(|needs| needs.are_in_reach(&self.nodes[*id]).is_ok())
        })
    }

    /// Whether the requests of all these pods can be packed, largest first, on their [eligible](Self::eligible)
    /// nodes [when those are empty](NodeState::when_empty). Ports, affinity and spread are not looked at.
    pub fn fits_when_empty<'a>(&self, pods: impl IntoIterator<Item = &'a Object<Pod>>) -> bool {
        let mut pods: Vec<_> = pods.into_iter().collect();
        pods.sort_by(|a, b| {
            let size = |pod: &Object<Pod>| pod.record.requests().dominant_share(self.allocatable());
            size(b).total_cmp(&size(a)).then_with(|| b.record.requests().cmp(a.record.requests()))
        });
        let mut rooms = vec![None; self.nodes.slots().len()];
        pods.chunk_by(|a, b| a.record.scheduling.shape == b.record.scheduling.shape).all(|alike| {
            let (requests, mut left) = (alike[0].record.requests(), alike.len());
            self.eligible_ids(alike[0]).any(|id| {
                let room = rooms[id].get_or_insert_with(|| self.nodes[id].when_empty());
                while left > 0 && requests.fits_in(room) {
                    *room -= requests;
                    left -= 1;
                }
                left == 0
            })
        })
    }

    fn needs<'a>(&'a self, pod: &'a Object<Pod>) -> Result<Needs<'a>, Reason> {
        match &pod.record.scheduling.shape.unsupported {
            Some(unsupported) => Err(Reason::of_pod("Unsupported", unsupported.to_string())),
            None => self.storage.needs(pod),
        }
    }

    /// Slots that came later than the table hold no Node object, and are left out.
    pub(super) fn standings(&self, rules: &Shared<NodeRules>) -> Arc<[Standing]> {
        let standing = |node: &NodeState| Standing {
            is_selected: rules.selects(node.name(), node.labels()),
            is_tolerated: filter::forbidding_taint(node, rules).is_none(),
            score: (node.is_served() && filter::admits(node, rules).is_ok())
                .then(|| self.scores.of_rules(node, rules) as f32),
        };
        let make = || (rules.clone(), self.nodes.slots().iter().map(standing).collect());
        self.memos.borrow_mut().standings.get_or_make(|known| known == rules, make).clone()
    }
}
