//! Why a pod fits nowhere.

use std::collections::BTreeMap;

use oarlock_core::Object;
use oarlock_core::pod::Pod;
use oarlock_core::resources::Resource;

use super::Snapshot;
use super::filter::Obstacle;
use super::search::Search;

/// How many reasons a message spells out. Every node can have a taint of its own.
const SHOWN: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unfit {
    /// Each node counts under the first filter that it fails. Empty if there are no nodes.
    pub reasons: Vec<Reason>,
    /// False if the pod waits for something other than a node, such as a claim. An autoscaler should then not see it.
    pub more_nodes_help: bool,
    /// See [`Snapshot::fits_when_empty`]. If false, neither waiting nor evicting makes room.
    pub fits_when_empty: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// As kube-scheduler names it, such as `NodeResourcesFit`.
    pub filter: &'static str,
    /// Has no number that moves as other pods come and go.
    pub text: String,
    /// How many nodes it rules out, or 0 if it is about the pod.
    pub nodes: usize,
}

impl Reason {
    pub(super) fn of_pod(filter: &'static str, text: String) -> Self {
        Self { filter, text, nodes: 0 }
    }

    fn new(obstacle: Obstacle, pod: &Pod) -> Self {
        let (filter, text) = match obstacle {
            Obstacle::Cordoned => ("NodeUnschedulable", "cordoned".into()),
            Obstacle::Taint(taint) => ("TaintToleration", format!("taint {taint} is not tolerated")),
            Obstacle::NodeAffinity => ("NodeAffinity", "the node selector or node affinity does not match".into()),
            Obstacle::VolumeOutOfReach { claim } => {
                ("VolumeBinding", format!("claim {claim} has its volume elsewhere"))
            }
            Obstacle::NoVolume { claim } => {
                ("VolumeBinding", format!("no volume is free or can be provisioned for claim {claim}"))
            }
            Obstacle::AttachLimit { driver } => ("NodeVolumeLimits", format!("{driver} can attach no more volumes")),
            Obstacle::DiskInUse { disk } => ("VolumeRestrictions", format!("{disk} is in use")),
            Obstacle::HostPort(port) => ("NodePorts", format!("host port {port} is taken")),
            Obstacle::Lacks(Resource::Pods) => ("NodeResourcesFit", "the limit of pods is reached".into()),
            Obstacle::Lacks(resource) => {
                let asked = resource.quantity(pod.requests().get(resource));
                ("NodeResourcesFit", format!("less than {asked} {resource} is free"))
            }
            Obstacle::MissingLabel { topology_key } => {
                ("PodTopologySpread", format!("label {topology_key} is missing, which topology spread needs"))
            }
            Obstacle::Skew { topology_key } => {
                ("PodTopologySpread", format!("the spread over {topology_key} would exceed maxSkew"))
            }
            Obstacle::PodAffinity { topology_key } => {
                ("InterPodAffinity", format!("pod affinity finds no match in the same {topology_key}"))
            }
            Obstacle::PodAntiAffinity { topology_key } => {
                ("InterPodAffinity", format!("pod anti-affinity finds a match in the same {topology_key}"))
            }
            Obstacle::OthersAntiAffinity { topology_key } => {
                ("InterPodAffinity", format!("another pod's anti-affinity keeps it out of the same {topology_key}"))
            }
        };
        Self::of_pod(filter, text)
    }
}

impl Snapshot {
    /// Says why [`pick`](Self::pick) found nothing. This checks every node, so ask once for pods that are alike.
    pub fn explain(&self, pod: &Object<Pod>) -> Unfit {
        let fits_when_empty = self.fits_when_empty([pod]);
        let search = match Search::new(self, pod) {
            Ok(search) => search,
            Err(reason) => return Unfit { reasons: vec![reason], more_nodes_help: false, fits_when_empty },
        };
        let mut reasons = BTreeMap::new();
        for (id, _) in self.nodes.served() {
            let Err(obstacle) = search.check(id) else { continue };
            let reason = reasons.entry(obstacle).or_insert_with(|| Reason::new(obstacle, &pod.record));
            reason.nodes += 1;
        }
        // The later filters first: the nodes that reached them are the ones that the pod could use.
        Unfit { reasons: reasons.into_values().rev().collect(), more_nodes_help: true, fits_when_empty }
    }
}

impl Unfit {
    fn has(&self, filters: &[&str]) -> bool {
        self.reasons.iter().any(|reason| filters.contains(&reason.filter))
    }

    pub fn is_about_neighbours(&self) -> bool {
        self.has(&["PodTopologySpread", "InterPodAffinity"])
    }

    /// Whether it holds for any pod of the same shape, until room is freed.
    pub fn is_about_room(&self) -> bool {
        self.more_nodes_help && !self.is_about_neighbours()
    }

    pub fn lacks_resources(&self) -> bool {
        self.has(&["NodeResourcesFit"])
    }

    /// Without the numbers that move as other pods come and go, so that a pod's status is seldom written.
    pub fn summary(&self) -> String {
        let listed = self.reasons.iter().take(SHOWN).map(|reason| &*reason.text).collect::<Vec<_>>().join("; ");
        match &self.reasons[..] {
            [] => "no node is available".into(),
            [only] if only.nodes == 0 => only.text.clone(),
            all => format!("no node fits: {listed}{}", if all.len() > SHOWN { "; and more" } else { "" }),
        }
    }
}
