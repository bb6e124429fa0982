//! How much a pod would like a node that it fits. Each score runs from 0 to [`FULL`] before its weight.

use oarlock_core::pod::{ImageId, NodeRules, Shape};
use oarlock_core::resources::{Resource, Resources};

use super::NodeState;
use super::node::Nodes;

pub(super) const FULL: f64 = 100.0;

/// The weight of each score. The default gives none any weight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scores {
    pub least_requested: u32,
    pub most_requested: u32,
    pub balanced: u32,
    pub node_affinity: u32,
    pub pod_affinity: u32,
    pub taints: u32,
    pub images: u32,
    pub spread: u32,
    pub binpack: u32,
    /// The weight of each resource within `binpack`.
    pub packed: Vec<(Resource, u32)>,
}

impl Scores {
    /// The part that no pod's coming or going can change.
    pub(super) fn of_rules(&self, node: &NodeState, rules: &NodeRules) -> f64 {
        let discouraging = node.record().taints.iter().filter(|taint| !taint.forbids() && !rules.tolerates(taint));
        f64::from(self.taints) * FULL / 2f64.powi(discouraging.count() as i32)
            + f64::from(self.node_affinity) * rules.preference(node.name(), node.labels()) as f64
    }

    pub(super) fn of_use(&self, node: &NodeState, shape: &Shape, nodes: &Nodes) -> f64 {
        let fullness = |resource: &Resource, used: &Resources, asked: &Resources| {
            let all = node.allocatable().get(resource);
            (all > 0).then(|| (used.get(resource).saturating_add(asked.get(resource)) as f64 / all as f64).min(1.0))
        };
        let presumed = |resource| fullness(resource, &node.presumed_use, &shape.presumed_use).unwrap_or(1.0);
        let requested = |resource| fullness(resource, node.used(), &shape.requests);

        let full = presumed(&Resource::Cpu).midpoint(presumed(&Resource::Memory));
        let pair = requested(&Resource::Cpu).zip(requested(&Resource::Memory));
        let imbalance = pair.map_or(0.0, |(cpu, memory)| (cpu - memory).abs() / 2.0);
        let (mut packing, mut weights) = (0.0, 0.0);
        for (resource, weight) in self.packed.iter().filter(|(resource, _)| shape.requests.get(resource) > 0) {
            packing += f64::from(*weight) * requested(resource).unwrap_or(0.0);
            weights += f64::from(*weight);
        }
        FULL * (f64::from(self.least_requested) * (1.0 - full)
            + f64::from(self.most_requested) * full
            + f64::from(self.balanced) * (1.0 - imbalance)
            + f64::from(self.binpack) * packing / weights.max(1.0)
            + f64::from(self.images) * download_saved(node, &shape.images, nodes))
    }
}

/// From 0 to 1. An image counts by the share of the nodes that have it, or the first to pull it would draw every pod.
fn download_saved(node: &NodeState, images: &[ImageId], nodes: &Nodes) -> f64 {
    const TRIFLING: f64 = (23 << 20) as f64;
    const HUGE: f64 = (1000 << 20) as f64;
    let present = images.iter().filter_map(|image| Some((node.record().image_size(*image)?, nodes.copies(*image))));
    let bytes: f64 = present.map(|(size, copies)| size as f64 * copies as f64 / nodes.served_count() as f64).sum();
    ((bytes - TRIFLING) / (HUGE * images.len().max(1) as f64 - TRIFLING)).clamp(0.0, 1.0)
}

/// Stretches the values so that the lowest is 0 and the highest [`FULL`], and adds them to the nodes' scores.
pub(super) fn add_relative(candidates: &mut [(usize, f64)], weight: u32, value: impl Fn(usize) -> Option<f64>) {
    let values: Vec<_> = candidates.iter().map(|(id, _)| value(*id)).collect();
    let widen = |(low, high): (f64, f64), value: &f64| (low.min(*value), high.max(*value));
    let (low, high) = values.iter().flatten().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
    for ((_, score), value) in candidates.iter_mut().zip(values) {
        let share = value.map_or(0.0, |value| if high > low { (value - low) / (high - low) } else { 1.0 });
        *score += f64::from(weight) * FULL * share;
    }
}
