//! Why a gang waits, in words that stay the same while other work comes and goes.

use std::sync::Arc;

use oarlock_core::engine::Turn;
use oarlock_core::gang::{OWN_QUEUE_LABEL, START_AT_ANNOTATION, START_REASON_ANNOTATION, VOLCANO, start_deadline};
use oarlock_core::pod::Shape;
use oarlock_core::problem::summary;
use oarlock_core::resources::Resources;
use oarlock_core::shared::Shared;
use oarlock_core::time::after;
use oarlock_core::{Key, Meta, Severity, SignedDuration, Timestamp};

use super::Scheduler;
use super::books::Books;
use crate::placement::{PodRef, Unfit};
use crate::queues::{Limit, QueueId};

/// How long a flexible group waits to hear when it should start.
const PLANNING_TIME: SignedDuration = SignedDuration::from_secs(30);

/// What can end a wait, besides a change to the gang or the queues. Each wakes those before it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    /// A pod has come to a node.
    Neighbours,
    /// Room has been freed, on a node or in a queue.
    Room,
    /// Nodes or volumes have changed.
    Cluster,
}

pub type Misfits = Vec<(Shared<Shape>, Arc<Unfit>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wait {
    pub reason: &'static str,
    pub message: String,
    /// Autoscalers act on these pods, and on no others.
    pub more_nodes_help: bool,
    /// For pods of these shapes, in place of the message.
    pub by_shape: Vec<(Shared<Shape>, bool, String)>,
    pub wake: Option<Wake>,
    pub until: Option<Timestamp>,
}

impl Wait {
    pub const FOR_PODS: &str = "NotEnoughTasks";

    pub fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message, ..Self::default() }
    }

    pub fn waking(self, wake: Wake) -> Self {
        Self { wake: Some(wake), ..self }
    }

    pub fn until(self, until: Timestamp) -> Self {
        Self { until: Some(until), ..self }
    }

    /// The reason and message of a pod's condition.
    pub fn of_pod(&self, pod: &PodRef) -> (&'static str, &str) {
        let own = self.by_shape.iter().find(|(shape, ..)| *shape == pod.record.scheduling.shape);
        let (helps, message) =
            own.map_or((self.more_nodes_help, &self.message), |(_, helps, message)| (*helps, message));
        (
            if helps {
                "Unschedulable"
            } else if self.more_nodes_help {
                "PodNotReady"
            } else {
                self.reason
            },
            message,
        )
    }
}

/// Whether the scheduler has anything to do with a gang, and if so, in which queue or why in none.
pub enum Access {
    NotOurs,
    Barred(Wait),
    Open(QueueId),
}

impl Scheduler {
    pub(super) fn serves_queue(&self, name: &str) -> bool {
        self.rivals.is_empty()
            || self.queue_objects.get(name).is_some_and(|it| it.meta.label(OWN_QUEUE_LABEL).is_some())
    }

    pub(super) fn access(&self, key: &Key, books: &Books, turn: &Turn) -> Access {
        let barred = |reason, message: String| Access::Barred(Wait::new(reason, message));
        let mut pods = books.gang.members().map(|member| &member.pod.record.scheduling);
        let rival = self.rivals.keys().next();
        if !(turn.serves)(&key.namespace) || (rival.is_some() && pods.any(|pod| pod.scheduler == VOLCANO)) {
            return Access::NotOurs;
        }
        let Some(group) = &books.gang.group else {
            return barred("PodGroupMissing", format!("PodGroup {} does not exist yet", key.name));
        };
        let name = &group.record.queue;
        if let Some(rival) = rival.filter(|_| !self.serves_queue(name) || self.options.nodes.is_none()) {
            let message = format!(
                "while Volcano's scheduler (Deployment {rival}) is live, Oarlock serves only queues with the label \
                 {OWN_QUEUE_LABEL}, on the nodes of --scheduler-nodes"
            );
            return if books.gang.is_empty() { Access::NotOurs } else { barred("LeftToVolcano", message) };
        }
        if let Some(errors) = summary(&group.record.problems, Severity::Error) {
            return barred("PodGroupInvalid", format!("in PodGroup {}, {errors}", key.name));
        }
        let Some(id) = self.queues.id(name) else {
            return barred("QueueMissing", format!("queue {name} does not exist"));
        };
        if let Some(cause) = &self.queues[id].barrier {
            let reason = if cause.reason == "QueueInvalid" { "QueueInvalid" } else { "QueueClosed" };
            return barred(reason, cause.message.clone());
        }
        if !self.queues[id].is_leaf() {
            return barred("QueueInvalid", format!("queue {name} has queues below it, and only those take work"));
        }
        let shuts_out = |at: &QueueId| {
            let allowed = &self.queues[*at].spec.namespaces;
            !allowed.is_empty() && allowed.iter().all(|namespace| **namespace != *key.namespace)
        };
        if let Some(at) = self.queues.path(id).find(shuts_out) {
            let name = &self.queues[at].name;
            return barred("QueueForbidden", format!("queue {name} does not list the namespace {}", key.namespace));
        }
        let delay = self.delay(&group.meta).filter(|_| !books.has_run && !books.gang.has_started());
        delay
            .or_else(|| books.setback.clone())
            .filter(|wait| wait.until > Some(self.now))
            .map_or(Access::Open(id), Access::Barred)
    }

    fn delay(&self, group: &Meta) -> Option<Wait> {
        let deadline = start_deadline(group).filter(|_| self.options.awaits_start_plans)?;
        let (start, message) = match group.annotation(START_AT_ANNOTATION).and_then(|at| at.parse::<Timestamp>().ok()) {
            Some(start) => {
                let why = group.annotation(START_REASON_ANNOTATION).unwrap_or_default();
                (start, format!("it starts at {}: {why}", start.min(deadline)))
            }
            None => (after(group.created, PLANNING_TIME), "its start is being planned".to_owned()),
        };
        Some(Wait::new("CarbonDelay", message).until(start.min(deadline)))
    }

    /// Coarse, since every change of it is a write to each of the gang's pods.
    pub(super) fn place_in_line(&self, books: &Books, queue: QueueId) -> String {
        let (entry, Some(place)) = (&self.queues[queue], &books.place) else {
            return format!("in queue {}", self.queues[queue].name);
        };
        let place = match entry.line.range(..place).take(100).count() {
            0 => "first",
            1 => "second",
            2..10 => "among the first 10",
            10..100 => "among the first 100",
            _ => "behind 100 or more",
        };
        format!("{place} in line in queue {}", entry.name)
    }

    pub(super) fn at_limit(&self, books: &Books, id: QueueId, asked: &Resources, limit: &Limit) -> Wait {
        let place = self.place_in_line(books, id);
        match limit {
            Limit::Capability { queue, resource } => {
                let (name, most) = (&self.queues[*queue].name, self.queues[*queue].spec.capability.get(resource));
                let needs = format!("it needs {} {resource}", resource.quantity(asked.get(resource)));
                let limit = format!("queue {name}'s capability of {}", resource.quantity(most));
                if asked.get(resource) > most {
                    Wait::new("QueueTooSmall", format!("{needs}, which is more than {limit}"))
                } else {
                    Wait::new("QueueFull", format!("{needs}, and less is left of {limit}; it is {place}"))
                        .waking(Wake::Room)
                }
            }
            Limit::Guarantees { resource } => {
                let needs = resource.quantity(asked.get(resource));
                let message = format!(
                    "it needs {needs} {resource}, and what is free is guaranteed to other queues; it is {place}"
                );
                Wait { more_nodes_help: true, ..Wait::new("NotEnoughResources", message).waking(Wake::Room) }
            }
        }
    }

    pub(super) fn without_nodes(
        &self,
        books: &Books,
        id: QueueId,
        needed: &[PodRef],
        misfits: &Misfits,
        wake: Wake,
    ) -> Wait {
        let place = self.place_in_line(books, id);
        let sentence = |unfit: &Unfit| match needed.len() {
            1 => format!("{}; it is {place}", unfit.summary()),
            count => {
                format!("{count} pods must start together, and for some of them {}; they are {place}", unfit.summary())
            }
        };
        let explained = misfits.iter().map(|(shape, unfit)| (shape.clone(), unfit.more_nodes_help, sentence(unfit)));
        let by_shape: Vec<_> = explained.collect();
        // New nodes are of no use to a gang until all of its pods could go to them.
        let decisive = by_shape.iter().min_by_key(|(_, helps, _)| *helps && needed.len() > 1);
        let (more_nodes_help, message) =
            decisive.map_or((false, place), |(_, helps, message)| (*helps, message.clone()));
        Wait {
            reason: if more_nodes_help { "NotEnoughResources" } else { "PodNotReady" },
            message,
            more_nodes_help,
            by_shape: if needed.len() == 1 && by_shape.len() > 1 { by_shape } else { Vec::new() },
            wake: Some(wake),
            until: None,
        }
    }
}
