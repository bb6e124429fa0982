//! What each queue deserves of the cluster, and so whose turn it is.

use std::cmp::Reverse;

use oarlock_core::resources::{Resource, Resources};

use super::{Entry, QueueId, Queues, ROOT, Rank};
use crate::config::Sharing;

struct Stake {
    weight: f64,
    least: u64,
    most: u64,
}

/// Gives out `total` by weight. What one stake can't take goes to the others.
fn split(total: u64, stakes: &[Stake]) -> Vec<u64> {
    let part = |level: f64, stake: &Stake| (level * stake.weight).min(stake.most as f64).max(stake.least as f64);
    let (mut low, mut high) = (0.0, total as f64);
    if stakes.iter().map(|stake| part(high, stake)).sum::<f64>() > high {
        for _ in 0..60 {
            let level = f64::midpoint(low, high);
            let is_too_much = stakes.iter().map(|stake| part(level, stake)).sum::<f64>() > total as f64;
            (low, high) = if is_too_much { (low, level) } else { (level, high) };
        }
    }
    stakes.iter().map(|stake| part(high, stake).round() as u64).collect()
}

impl Entry {
    fn stake(&self, resource: &Resource, sharing: Sharing) -> Stake {
        let Self { spec, total, .. } = self;
        let least = spec.guarantee.get(resource);
        let stated = match sharing {
            Sharing::ByWeight => None,
            Sharing::AsStated => Some(spec.deserved.get(resource)),
            Sharing::AsStatedElseByWeight => spec.deserved.listed(resource),
        };
        let demand =
            total.allocated.get(resource).saturating_add(total.reserved.get(resource).max(total.wanted.get(resource)));
        let most = stated.unwrap_or(demand.min(spec.capability.listed(resource).unwrap_or(u64::MAX)));
        Stake { weight: spec.weight.into(), least: least.max(stated.unwrap_or(0)), most }
    }

    /// The largest part that it uses of what it deserves.
    pub fn share(&self) -> f64 {
        let deserves_nothing = self.deserved.is_zero() && !self.total.allocated.is_zero();
        if deserves_nothing { f64::INFINITY } else { self.total.allocated.dominant_share(&self.deserved) }
    }
}

impl Queues {
    pub fn divide(&mut self, cluster: &Resources, sharing: Sharing) {
        self[ROOT].deserved = cluster.clone();
        let mut parents = vec![ROOT];
        while let Some(parent) = parents.pop() {
            let children = self[parent].children.clone();
            let mut parts = vec![Resources::NONE; children.len()];
            for (resource, _) in cluster.iter() {
                let stakes: Vec<_> = children.iter().map(|child| self[*child].stake(resource, sharing)).collect();
                let amounts = split(self[parent].deserved.get(resource), &stakes);
                for (part, amount) in parts.iter_mut().zip(amounts).filter(|(_, amount)| *amount > 0) {
                    part.set(resource.clone(), amount);
                }
            }
            for (child, part) in children.into_iter().zip(parts) {
                self[child].deserved = part;
                parents.extend((!self[child].children.is_empty()).then_some(child));
            }
        }
    }

    /// The gang to try next. Two queues compare where their paths from the root part.
    pub fn next(&self) -> Option<(QueueId, &Rank)> {
        self.next_under(ROOT)
    }

    fn next_under(&self, id: QueueId) -> Option<(QueueId, &Rank)> {
        let heads = self[id].children.iter().filter_map(|child| Some((&self[*child], self.next_under(*child)?)));
        let first = heads.min_by_key(|(child, (_, head))| {
            let of_cluster = child.total.allocated.dominant_share(&self[ROOT].deserved);
            (head.can_wait, Reverse(child.spec.priority), child.share().to_bits(), of_cluster.to_bits(), head.created)
        });
        first.map(|(_, head)| head).or_else(|| Some((id, self[id].ready.first()?)))
    }

    /// How many steps up from `id` the nearest ancestor of both is.
    pub fn distance(&self, id: QueueId, other: QueueId) -> usize {
        self.path(id).take_while(|at| self.path(other).all(|theirs| theirs != *at)).count()
    }
}
