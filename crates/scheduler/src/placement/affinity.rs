//! Pod affinity and anti-affinity, both the newcomer's and that of the pods already there.

use std::collections::BTreeMap;

use oarlock_core::Object;
use oarlock_core::pod::{Pod, PodTerm, Pull};

use super::Snapshot;
use super::census::{Crowd, Tally};
use super::filter::{Obstacle, Verdict, unless};
use super::node::NodeId;

type ByTopologyKey<'a> = BTreeMap<&'a str, Tally>;

#[derive(Default)]
pub(super) struct Affinity<'a> {
    companions: ByTopologyKey<'a>,
    /// The first of a set of pods that want each other's company has to start somewhere.
    is_pioneer: bool,
    avoided: ByTopologyKey<'a>,
    avoided_by: ByTopologyKey<'a>,
    preferred: ByTopologyKey<'a>,
}

impl<'a> Affinity<'a> {
    pub fn new(snapshot: &'a Snapshot, pod: &'a Object<Pod>) -> Self {
        fn tally<'a, 'b>(all: &'b mut ByTopologyKey<'a>, term: &'a PodTerm, snapshot: &Snapshot) -> &'b mut Tally {
            all.entry(&term.topology_key).or_insert_with(|| snapshot.tally(&term.topology_key))
        }
        let crowd = |selectors| Crowd { selectors, counts_terminating: true };
        let terms = &pod.record.scheduling.shape.pod_terms;
        // As in kube-scheduler, only a pod that matches all the required terms is company for any of them.
        let together = terms.iter().filter(|term| term.pull == Pull::Together);
        let company = crowd(together.map(|term| term.pods.clone()).collect());

        let mut all = Self::default();
        for term in terms {
            let (tallies, crowd, weight) = match term.pull {
                Pull::Together => (&mut all.companions, &company, 1),
                Pull::Apart => (&mut all.avoided, &crowd(vec![term.pods.clone()]), 1),
                Pull::Preferred(weight) => (&mut all.preferred, &crowd(vec![term.pods.clone()]), weight.into()),
            };
            snapshot.add_crowd(tally(tallies, term, snapshot), crowd, |_| weight);
        }
        for (term, heads) in snapshot.census.terms_about(&pod.meta, &snapshot.namespaces) {
            let (tallies, weight) = match term.pull {
                Pull::Together => (&mut all.preferred, 1),
                Pull::Apart => (&mut all.avoided_by, 1),
                Pull::Preferred(weight) => (&mut all.preferred, weight.into()),
            };
            tally(tallies, term, snapshot).add(heads, |_| weight);
        }
        all.is_pioneer = all.companions.values().flat_map(|tally| &tally.counts).all(|count| *count == 0)
            && company.includes(&pod.meta, &snapshot.namespaces);
        all
    }

    pub fn is_indifferent(&self) -> bool {
        [&self.companions, &self.avoided, &self.avoided_by, &self.preferred].iter().all(|tallies| tallies.is_empty())
    }

    pub fn admits(&self, node: NodeId) -> Verdict<'a> {
        for (&topology_key, tally) in &self.companions {
            if !tally.at(node).is_some_and(|count| count > 0 || self.is_pioneer) {
                return Err(Obstacle::PodAffinity { topology_key });
            }
        }
        let occupied = |tallies: &ByTopologyKey<'a>| {
            tallies.iter().find(|(_, tally)| tally.at(node) > Some(0)).map(|(key, _)| *key)
        };
        unless(occupied(&self.avoided).map(|topology_key| Obstacle::PodAntiAffinity { topology_key }))?;
        unless(occupied(&self.avoided_by).map(|topology_key| Obstacle::OthersAntiAffinity { topology_key }))
    }

    pub fn preference(&self, node: NodeId) -> f64 {
        self.preferred.values().filter_map(|tally| tally.at(node)).sum::<i64>() as f64
    }
}
