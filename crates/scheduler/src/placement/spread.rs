//! Topology spread constraints.

use oarlock_core::Object;
use oarlock_core::pod::{Pod, Spread};

use super::Snapshot;
use super::census::{Crowd, Tally};
use super::filter::{Obstacle, Verdict};
use super::node::NodeId;

pub(super) struct Spreading<'a> {
    required: Vec<Constraint<'a>>,
    preferred: Vec<Constraint<'a>>,
}

struct Constraint<'a> {
    topology_key: &'a str,
    tally: Tally,
    /// How many matching pods a domain may have, for this one to join them.
    most: i64,
    /// As in kube-scheduler, a pod in one of many domains weighs more than in one of few.
    weight: f64,
}

impl<'a> Spreading<'a> {
    pub fn new(snapshot: &Snapshot, pod: &'a Object<Pod>) -> Self {
        let of = |is_required| {
            let all = pod.record.scheduling.shape.spread.iter();
            Constraint::all(snapshot, pod, &all.filter(|spread| spread.is_required == is_required).collect::<Vec<_>>())
        };
        Self { required: of(true), preferred: of(false) }
    }

    pub fn is_indifferent(&self) -> bool {
        self.required.is_empty() && self.preferred.is_empty()
    }

    pub fn admits(&self, node: NodeId) -> Verdict<'a> {
        self.required.iter().try_for_each(|&Constraint { topology_key, ref tally, most, .. }| match tally.at(node) {
            None => Err(Obstacle::MissingLabel { topology_key }),
            Some(count) if count > most => Err(Obstacle::Skew { topology_key }),
            Some(_) => Ok(()),
        })
    }

    /// `None` if the node lacks one of the labels.
    pub fn preference(&self, node: NodeId) -> Option<f64> {
        self.preferred.iter().map(|constraint| Some(-constraint.weight * constraint.tally.at(node)? as f64)).sum()
    }
}

impl<'a> Constraint<'a> {
    fn all(snapshot: &Snapshot, pod: &Object<Pod>, spreads: &[&'a Spread]) -> Vec<Self> {
        if spreads.is_empty() {
            return Vec::new();
        }
        let standings = snapshot.standings(&pod.record.scheduling.shape.node_rules);
        let tallies: Vec<_> = spreads.iter().map(|spread| snapshot.tally(&spread.topology_key)).collect();
        let has_every_label = |node| tallies.iter().all(|tally| tally.domain(node).is_some());
        let labelled: Vec<_> = (0..standings.len()).map(has_every_label).collect();

        let count = |(spread, mut tally): (&&'a Spread, Tally)| {
            let takes_part = |node: NodeId| {
                labelled.get(node) == Some(&true)
                    && (standings[node].is_selected || !spread.honours_affinity)
                    && (standings[node].is_tolerated || !spread.honours_taints)
            };
            let crowd = Crowd { selectors: vec![spread.pods.clone()], counts_terminating: false };
            // kube-scheduler counts no pods for the selector `{}`, although it matches all.
            if !spread.pods.labels.is_empty() {
                snapshot.add_crowd(&mut tally, &crowd, |node| takes_part(node).into());
            }
            let mut domains = vec![None; tally.counts.len()];
            for domain in (0..labelled.len()).filter(|node| takes_part(*node)).filter_map(|node| tally.domain(node)) {
                domains[domain] = Some(tally.counts[domain]);
            }
            let domain_count = domains.iter().flatten().count() as u64;
            let fewest = domains.into_iter().flatten().min().filter(|_| domain_count >= spread.min_domains);
            let itself = i64::from(crowd.includes(&pod.meta, &snapshot.namespaces));
            Self {
                topology_key: &spread.topology_key,
                tally,
                most: fewest.unwrap_or(0).saturating_add_unsigned(spread.max_skew) - itself,
                weight: (domain_count as f64 + 2.0).ln(),
            }
        };
        spreads.iter().zip(tallies).map(count).collect()
    }
}
