//! The tree of queues: what each uses, who waits in it, and what its limits allow.
//!
//! A queue's totals include those of the queues below it.

mod shares;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarlock_core::gang::{GroupPhase, Queue, QueueStatus, ROOT_QUEUE};
use oarlock_core::pod::Cause;
use oarlock_core::problem::summary;
use oarlock_core::resources::{Resource, Resources};
use oarlock_core::{Key, Object, Severity, Timestamp};

pub type QueueId = usize;
pub const ROOT: QueueId = 0;

/// The order of gangs within a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// False for a gang that holds room which is of no use until it gets more.
    pub can_wait: bool,
    pub priority: Reverse<i32>,
    pub due: Timestamp,
    /// Its dominant share of the cluster, as the bits of a float that is not negative.
    pub share: u64,
    pub created: Timestamp,
    /// Creation times are whole seconds. This keeps every leader's order the same.
    pub key: Key,
}

/// What one gang adds to its queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub allocated: Resources,
    pub reserved: Resources,
    pub wanted: Resources,
    pub phase: Option<GroupPhase>,
}

pub struct Entry {
    pub name: Arc<str>,
    pub spec: Queue,
    parent: Option<QueueId>,
    children: Vec<QueueId>,
    /// Why it starts nothing.
    pub barrier: Option<Cause>,
    pub total: Account,
    /// Groups by [`GroupPhase`].
    pub groups: [u32; 5],
    pub deserved: Resources,
    /// Kept for the gangs at the head of the line.
    pub claimed: Resources,
    /// The gangs to try.
    pub ready: BTreeSet<Rank>,
    /// The gangs that have not started.
    pub line: BTreeSet<Rank>,
}

impl Entry {
    fn new(name: &Arc<str>, spec: Queue) -> Self {
        Self {
            name: name.clone(),
            spec,
            parent: None,
            children: Vec::new(),
            barrier: None,
            total: Account::default(),
            groups: [0; 5],
            deserved: Resources::NONE,
            claimed: Resources::NONE,
            ready: BTreeSet::new(),
            line: BTreeSet::new(),
        }
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty() && &*self.name != ROOT_QUEUE
    }

    fn unused_guarantee(&self, queues: &Queues) -> Resources {
        let below: Vec<_> = self.children.iter().map(|child| queues[*child].unused_guarantee(queues)).collect();
        self.spec.guarantee.minus(&self.total.allocated).at_least(&below.iter().sum())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    Capability {
        queue: QueueId,
        resource: Resource,
    },
    /// What is left of today's cluster is guaranteed to other queues.
    Guarantees {
        resource: Resource,
    },
}

pub struct Queues {
    entries: Vec<Entry>,
    ids: BTreeMap<Arc<str>, QueueId>,
    has_guarantees: bool,
}

impl Queues {
    /// With nothing in them.
    pub fn new(objects: &BTreeMap<Arc<str>, Arc<Object<Queue>>>) -> Self {
        let root = objects.get(ROOT_QUEUE).map_or_else(Queue::root, |root| root.record.clone());
        let others = objects.iter().filter(|(name, _)| &***name != ROOT_QUEUE);
        let others = others.map(|(name, queue)| Entry::new(name, queue.record.clone()));
        let entries: Vec<_> = [Entry::new(&ROOT_QUEUE.into(), root)].into_iter().chain(others).collect();
        let ids = entries.iter().enumerate().map(|(id, entry)| (entry.name.clone(), id)).collect();
        let has_guarantees = entries.iter().any(|entry| !entry.spec.guarantee.is_zero());
        let mut queues = Self { entries, ids, has_guarantees };

        let named_parent = |id: &QueueId| queues.id(queues[*id].spec.parent.as_deref()?);
        let count = queues.entries.len();
        let reaches_root = |id| std::iter::successors(Some(id), named_parent).take(count).any(|id| id == ROOT);
        let parents: Vec<_> = (0..count).map(|id| named_parent(&id).filter(|_| reaches_root(id))).collect();
        for (id, parent) in parents.into_iter().enumerate() {
            queues[id].parent = parent;
            parent.into_iter().for_each(|parent| queues[parent].children.push(id));
        }
        for id in 0..count {
            queues[id].barrier = queues.barrier(id);
        }
        queues
    }

    fn barrier(&self, id: QueueId) -> Option<Cause> {
        let Entry { name, spec, parent, .. } = &self[id];
        if let (Some(named), None) = (&spec.parent, parent) {
            let message = format!("queue {name} has the parent {named}, which is missing or does not lead to the root");
            return Some(Cause::new("QueueInvalid", &message));
        }
        self.path(id).find_map(|at| {
            let Entry { name, spec, .. } = &self[at];
            if let Some(errors) = summary(&spec.problems, Severity::Error) {
                return Some(Cause::new("QueueInvalid", &format!("in queue {name}, {errors}")));
            }
            let reason = if at == id { "QueueClosed" } else { QueueStatus::PARENT_CLOSED };
            spec.is_closed.then(|| Cause::new(reason, &format!("queue {name} is closed")))
        })
    }

    pub fn id(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (QueueId, &Entry)> {
        self.entries.iter().enumerate()
    }

    /// The queue, then its ancestors.
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = QueueId> + '_ {
        std::iter::successors(Some(id), |id| self[*id].parent)
    }

    pub fn charge(&mut self, id: QueueId, account: &Account) {
        self.post(id, account, 1, |total, amount| *total += amount);
    }

    pub fn refund(&mut self, id: QueueId, account: &Account) {
        self.post(id, account, -1, |total, amount| *total -= amount);
    }

    fn post(&mut self, id: QueueId, account: &Account, count: i32, apply: fn(&mut Resources, &Resources)) {
        let mut next = Some(id);
        while let Some(entry) = next.map(|id| &mut self.entries[id]) {
            apply(&mut entry.total.allocated, &account.allocated);
            apply(&mut entry.total.reserved, &account.reserved);
            apply(&mut entry.total.wanted, &account.wanted);
            if let Some(groups) = account.phase.map(|phase| &mut entry.groups[phase as usize]) {
                *groups = groups.saturating_add_signed(count);
            }
            next = entry.parent;
        }
    }

    /// The capability that forbids pods which request `asked`, of which `unreserved` has not been reserved.
    pub fn over_capability(&self, id: QueueId, asked: &Resources, unreserved: &Resources) -> Option<Limit> {
        self.path(id).find_map(|queue| {
            let Entry { spec, total, claimed, .. } = &self[queue];
            let (resource, _) = spec.capability.iter().find(|(resource, most)| {
                let passes = |more: &Resources, others: &[&Resources]| {
                    let after = others.iter().fold(more.get(resource), |sum, it| sum.saturating_add(it.get(resource)));
                    more.get(resource) > 0 && after > *most
                };
                passes(asked, &[&total.allocated]) || passes(unreserved, &[&total.allocated, &total.reserved, claimed])
            })?;
            Some(Limit::Capability { queue, resource: resource.clone() })
        })
    }

    pub fn over_guarantees(&self, id: QueueId, asked: &Resources, cluster: &Resources) -> Option<Limit> {
        if !self.has_guarantees {
            return None;
        }
        let siblings = |at| self[at].parent.into_iter().flat_map(|up| &self[up].children).filter(move |id| **id != at);
        let unused: Vec<_> =
            self.path(id).flat_map(siblings).map(|other| self[*other].unused_guarantee(self)).collect();
        let (kept, own): (Resources, _) = (unused.iter().sum(), self[id].unused_guarantee(self));
        let left = cluster.minus(&self[ROOT].total.allocated).minus(&kept).at_least(&own);
        let (resource, _) =
            asked.iter().find(|(resource, amount)| kept.get(resource) > 0 && *amount > left.get(resource))?;
        Some(Limit::Guarantees { resource: resource.clone() })
    }

    /// Whether any capability on the way to the root is smaller than this, however empty the queue gets.
    pub fn never_allows(&self, id: QueueId, asked: &Resources) -> Option<Limit> {
        self.path(id).find_map(|queue| {
            Some(Limit::Capability { queue, resource: asked.over_limit(&self[queue].spec.capability)?.clone() })
        })
    }

    pub fn drop_claims(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.claimed = Resources::NONE);
    }
}

impl std::ops::Index<QueueId> for Queues {
    type Output = Entry;

    fn index(&self, id: QueueId) -> &Entry {
        &self.entries[id]
    }
}

impl std::ops::IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Entry {
        &mut self.entries[id]
    }
}
