//! What planners read of a pod, and what it says about why the pod waits or ended.

pub mod edit;
mod mounts;
mod neighbours;
mod node_rules;
mod requests;
mod scheduling;
mod shape;

use jiff::Timestamp;
use serde_json::Value;

pub use self::mounts::{Attachment, ClaimUse, Disk, Mounts};
pub use self::neighbours::{PodSelector, PodTerm, Pull, Spread};
pub use self::node_rules::{NodeRules, Taint};
pub use self::requests::requests;
pub use self::scheduling::Scheduling;
pub use self::shape::{HostPort, ImageId, Shape, Unsupported};
use crate::cache::Index;
use crate::condition::MESSAGE_LIMIT;
use crate::kind::{self, Kind};
use crate::names::clip;
use crate::object::{Meta, Object, Record, items, text};
use crate::planner::Watch;
use crate::quantity::Quantity;
use crate::resources::Resources;
use crate::time::timestamp;
use crate::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

/// A reason in one CamelCase word, and a sentence, as Kubernetes gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &str, message: &str) -> Self {
        Self { reason: reason.to_owned(), message: clip(message, MESSAGE_LIMIT).into_owned() }
    }

    fn of(object: &Value) -> Self {
        Self::new(text(&object["reason"]), text(&object["message"]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: i32,
    pub cause: Cause,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContainerState {
    /// The kubelet has said nothing yet.
    Unreported,
    Waiting(Cause),
    Running {
        since: Option<Timestamp>,
    },
    Exited(Exit),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub is_init: bool,
    pub memory_limit: Option<Quantity>,
    pub state: ContainerState,
    pub restarts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub phase: Phase,
    pub is_ready: bool,
    pub ip: String,
    pub node: String,
    /// `activeDeadlineSeconds`.
    pub active_deadline: Option<u64>,
    /// Init containers first.
    pub containers: Vec<Container>,
    /// Why no node has the pod yet.
    pub unscheduled: Option<Box<Cause>>,
    /// Why the cluster, not the program, is ending the pod: an eviction, a preemption or a lost node.
    pub disruption: Option<Box<Cause>>,
    /// Why the kubelet failed the pod as a whole.
    pub failure: Option<Box<Cause>>,
    pub scheduling: Scheduling,
}

impl Record for Pod {
    const KIND: &'static Kind = kind::POD;
    const OUTLIVES_OBJECT: bool = true;

    fn decode(pod: &Value) -> Result<Self, String> {
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let condition = |name: &str, holds: &str| {
            items(&status["conditions"]).iter().find(|found| found["type"] == name && found["status"] == holds)
        };
        let containers = |field: &str, statuses: &'static str, is_init| {
            items(&spec[field]).iter().map(move |container| Container::decode(container, &status[statuses], is_init))
        };
        Ok(Self {
            phase: match text(&status["phase"]) {
                "Running" => Phase::Running,
                "Succeeded" => Phase::Succeeded,
                "Failed" => Phase::Failed,
                "Unknown" => Phase::Unknown,
                _ => Phase::Pending,
            },
            is_ready: condition("Ready", "True").is_some(),
            ip: text(&status["podIP"]).to_owned(),
            node: text(&spec["nodeName"]).to_owned(),
            active_deadline: spec["activeDeadlineSeconds"].as_u64(),
            containers: containers("initContainers", "initContainerStatuses", true)
                .chain(containers("containers", "containerStatuses", false))
                .collect(),
            unscheduled: condition("PodScheduled", "False").map(Cause::of).map(Box::new),
            disruption: condition("DisruptionTarget", "True").map(Cause::of).map(Box::new),
            failure: status["reason"].is_string().then(|| Box::new(Cause::of(status))),
            scheduling: Scheduling::decode(pod),
        })
    }
}

impl Container {
    fn decode(spec: &Value, statuses: &Value, is_init: bool) -> Self {
        let status = items(statuses).iter().find(|status| status["name"] == spec["name"]);
        let part = |name| status.and_then(|status| status["state"].get(name));
        let state = if let Some(exit) = part("terminated") {
            ContainerState::Exited(Exit {
                code: exit["exitCode"].as_i64().and_then(|code| code.try_into().ok()).unwrap_or(-1),
                cause: Cause::of(exit),
                started: kubelet_time(&exit["startedAt"]),
                finished: kubelet_time(&exit["finishedAt"]),
            })
        } else if let Some(running) = part("running") {
            ContainerState::Running { since: kubelet_time(&running["startedAt"]) }
        } else {
            part("waiting").map_or(ContainerState::Unreported, |waiting| ContainerState::Waiting(Cause::of(waiting)))
        };
        let memory_limit = text(&spec["resources"]["limits"]["memory"]).parse().ok();
        let restarts = status.and_then(|status| status["restartCount"].as_u64()?.try_into().ok()).unwrap_or(0);
        Self { name: text(&spec["name"]).to_owned(), is_init, memory_limit, state, restarts }
    }

    pub fn exit(&self) -> Option<&Exit> {
        match &self.state {
            ContainerState::Exited(exit) => Some(exit),
            _ => None,
        }
    }

    pub fn started(&self) -> Option<Timestamp> {
        match &self.state {
            ContainerState::Running { since } => *since,
            ContainerState::Exited(exit) => exit.started,
            _ => None,
        }
    }
}

/// A container that could not start reports the year 1970.
fn kubelet_time(value: &Value) -> Option<Timestamp> {
    timestamp(value).filter(|time| *time > Timestamp::UNIX_EPOCH)
}

impl Pod {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// With `pods: 1`.
    pub fn requests(&self) -> &Resources {
        &self.scheduling.shape.requests
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}

/// A Warning event. A volume that can't be mounted and a StatefulSet's pod that is refused are reported nowhere else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodWarning {
    about: String,
    cause: Cause,
}

impl Record for PodWarning {
    const KIND: &'static Kind = kind::EVENT;

    fn decode(event: &Value) -> Result<Self, String> {
        Ok(Self { about: text(&event["involvedObject"]["uid"]).to_owned(), cause: Cause::of(event) })
    }
}

const WARNINGS: Index<PodWarning> =
    Index::new("pod", |event| Some(format!("{}/{}", event.meta.key.namespace, event.record.about)));

/// What [`obstacle`] needs besides the pod. The frequent reasons that it has no use for are left out.
pub fn warnings_watch() -> Watch {
    let fields =
        "type=Warning,involvedObject.kind!=PodGroup,reason!=FailedScheduling,reason!=BackOff,reason!=Unhealthy";
    Watch::of::<PodWarning>().with_fields(fields).indexed(&WARNINGS).optional()
}

/// What keeps a pod from starting, unless it is simply on its way.
pub fn obstacle(pod: &Object<Pod>, view: &View) -> Option<Cause> {
    if let Some(cause) = &pod.record.unscheduled {
        return Some(Cause::clone(cause));
    }
    let stuck = pod.record.containers.iter().find_map(|container| match &container.state {
        ContainerState::Waiting(cause) if !["", "ContainerCreating", "PodInitializing"].contains(&&*cause.reason) => {
            Some(Cause::new(&cause.reason, &format!("container {}: {}", container.name, cause.message)))
        }
        _ => None,
    });
    // Once a container has started, the volumes and the network are there, whatever an old event says.
    let is_set_up = pod.record.containers.iter().any(|container| container.started().is_some());
    stuck.or_else(|| newest_warning(&pod.meta, view).filter(|_| !is_set_up))
}

/// Needs the [`warnings_watch`].
pub fn newest_warning(object: &Meta, view: &View) -> Option<Cause> {
    let newest = view.indexed(&WARNINGS, &format!("{}/{}", object.key.namespace, object.uid)).next_back()?;
    Some(newest.record.cause.clone())
}
