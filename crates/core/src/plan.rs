//! What a planner wants done.
//!
//! **Invariant:** every write is safe to repeat and safe to land late. A create has a fixed name, a delete
//! and a patch name a uid, and a status names the version that it was decided on.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::kind::{Key, Kind, Ref};
use crate::metric::Sample;
use crate::object::{Meta, Object, Record, Uid, text};

/// An object to create.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub target: Ref,
    pub body: Value,
}

impl Manifest {
    /// Fills in `apiVersion` and `kind`. The name and namespace come from the metadata of `body`, a JSON object.
    pub fn new(kind: &'static Kind, mut body: Value) -> Self {
        body["apiVersion"] = kind.api_version.into();
        body["kind"] = kind.name.into();
        let key = Key::new(text(&body["metadata"]["namespace"]), text(&body["metadata"]["name"]));
        Self { target: Ref { kind, key }, body }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    /// Reads from the server, past the cache. The planner then runs again, with the answer in its view.
    Get,
    /// If the name is taken, the planner runs again with the object that holds it in its view.
    Create(Value),
    Delete {
        uid: Uid,
        /// Skips the grace period, for a pod whose node will never confirm that it stopped.
        at_once: bool,
        /// If set, only while the object is still at this version.
        version: Option<u64>,
    },
    Status {
        version: u64,
        status: Value,
    },
    /// A JSON merge patch.
    Patch(Value),
    /// A strategic merge patch of a pod's `resize` subresource.
    Resize(Value),
    /// A strategic merge patch of a built-in kind's `status` subresource, for a status that others write too.
    PatchStatus(Value),
    /// Gives a pod that has no node this one.
    Bind {
        uid: Uid,
        node: String,
    },
    /// Deletes a pod if its disruption budgets allow that. If not, it is refused with 429.
    Evict {
        uid: Uid,
    },
}

impl Verb {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Create(_) => "create",
            Self::Delete { .. } => "delete",
            Self::Status { .. } => "update the status of",
            Self::Patch(_) => "patch",
            Self::Resize(_) => "resize",
            Self::PatchStatus(_) => "patch the status of",
            Self::Bind { .. } => "bind",
            Self::Evict { .. } => "evict",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub target: Ref,
    pub verb: Verb,
}

impl Request {
    pub fn get(target: Ref) -> Self {
        Self { target, verb: Verb::Get }
    }

    pub fn create(manifest: Manifest) -> Self {
        Self { target: manifest.target, verb: Verb::Create(manifest.body) }
    }

    pub fn delete(kind: &'static Kind, object: &Meta) -> Self {
        Self::on(kind, object, Verb::Delete { uid: object.uid.clone(), at_once: false, version: None })
    }

    pub fn delete_at_once(kind: &'static Kind, object: &Meta) -> Self {
        Self::on(kind, object, Verb::Delete { uid: object.uid.clone(), at_once: true, version: None })
    }

    /// For a delete that an edit to the object could make wrong.
    pub fn delete_if_unchanged(kind: &'static Kind, object: &Meta) -> Self {
        Self::on(kind, object, Verb::Delete { uid: object.uid.clone(), at_once: false, version: Some(object.version) })
    }

    pub fn status<R: Record>(object: &Object<R>, status: Value) -> Self {
        Self::on(R::KIND, &object.meta, Verb::Status { version: object.meta.version, status })
    }

    pub fn patch(kind: &'static Kind, object: &Meta, patch: Value) -> Self {
        Self::on(kind, object, Verb::Patch(pinned(object, patch)))
    }

    pub fn resize(pod: &Meta, patch: Value) -> Self {
        Self::on(crate::kind::POD, pod, Verb::Resize(pinned(pod, patch)))
    }

    pub fn patch_status(kind: &'static Kind, object: &Meta, status: Value) -> Self {
        Self::on(kind, object, Verb::PatchStatus(pinned(object, serde_json::json!({"status": status}))))
    }

    pub fn bind(pod: &Meta, node: &str) -> Self {
        Self::on(crate::kind::POD, pod, Verb::Bind { uid: pod.uid.clone(), node: node.to_owned() })
    }

    pub fn evict(pod: &Meta) -> Self {
        Self::on(crate::kind::POD, pod, Verb::Evict { uid: pod.uid.clone() })
    }

    /// Moves a patch to the version that is cached. An engine is not told of a change to nothing but the version.
    #[must_use]
    pub fn at_version_in(mut self, view: &crate::View) -> Self {
        if let (Verb::Patch(patch) | Verb::PatchStatus(patch), Some(cached)) = (&mut self.verb, view.meta(&self.target))
        {
            patch["metadata"]["resourceVersion"] = cached.version.to_string().into();
        }
        self
    }

    fn on(kind: &'static Kind, object: &Meta, verb: Verb) -> Self {
        Self { target: Ref { kind, key: object.key.clone() }, verb }
    }
}

/// Makes a patch fail with a conflict unless the object is still the one that the planner saw.
fn pinned(object: &Meta, mut patch: Value) -> Value {
    patch["metadata"]["uid"] = object.uid.as_str().into();
    patch["metadata"]["resourceVersion"] = object.version.to_string().into();
    patch
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb.name(), self.target)
    }
}

/// A Kubernetes Event on the planner's subject.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, reason, message: message.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order. The requests of one stage go out together, and a failure stops the later stages.
    pub stages: Vec<Vec<Request>>,
    /// Writes that the workload runs without, such as its UI's Service. They wait in the lane of lower priority.
    pub extras: Vec<Request>,
    /// Sent only if every stage succeeds. A plan without stages does not repeat the events of the one before.
    pub events: Vec<Event>,
    /// Counted only if every stage succeeds.
    pub samples: Vec<Sample>,
    /// Slots that the subject holds until its next plan, because its status does not show them yet.
    /// See [`View::claimed`](crate::View::claimed).
    pub claims: Vec<String>,
    /// Names the attempt that the writes belong to. A [`Refusal`](crate::Refusal) carries it back.
    pub attempt: String,
    /// When to plan again, if nothing that the planner read changes before then.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    /// Adds a stage, unless it is empty.
    pub fn stage(&mut self, requests: impl IntoIterator<Item = Request>) {
        let stage: Vec<_> = requests.into_iter().collect();
        if !stage.is_empty() {
            self.stages.push(stage);
        }
    }

    /// The earliest wake-up wins.
    pub fn wake(&mut self, at: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.stages.iter().flatten().chain(&self.extras)
    }

    /// The status that this plan writes, if it writes one.
    pub fn status(&self) -> Option<&Value> {
        self.requests().find_map(|request| match &request.verb {
            Verb::Status { status, .. } => Some(status),
            _ => None,
        })
    }
}
