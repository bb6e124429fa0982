//! Command: an order for a Job or a Queue, as `vcctl` gives them.
//!
//! A Job's own planner carries out those for it. This one does the queues', and removes those that are for nobody.

use oarlock_core::gang::Queue;
use oarlock_core::schema::{self, Crd, requiring};
use oarlock_core::{Event, Index, Key, Kind, Meta, Object, Plan, Planner, Record, Ref, Request, View, Watch};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::job::{self, Job};

pub const KIND: &Kind = &Kind::new("bus.volcano.sh/v1alpha1", "Command", "commands");

/// A uid means nothing in another namespace.
pub(crate) const BY_TARGET: Index<Command> =
    Index::new("target", |command| Some(format!("{}/{}", command.meta.key.namespace, command.record.target.uid)));

pub(crate) fn bucket(target: &Meta) -> String {
    format!("{}/{}", target.key.namespace, target.uid)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Command {
    /// AbortJob, ResumeJob, RestartJob, TerminateJob, CompleteJob, OpenQueue or CloseQueue.
    pub action: String,
    /// Why, in one word.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    pub target: Target,
}

/// A Job in the Command's own namespace, or a Queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = requiring(&["apiVersion", "kind", "name", "uid"]))]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
    pub block_owner_deletion: Option<bool>,
}

impl Record for Command {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Self::deserialize(object).map_err(|error| error.to_string())
    }
}

/// A Command has its fields at the top, and neither a spec nor a status.
pub fn crd() -> Value {
    let description = "An order for a Job or a Queue. It is deleted once it has been carried out.";
    let crd = Crd { kind: KIND, short_names: &[], description, columns: &[], root_rules: Vec::new() };
    let mut crd = schema::with_optional_spec(crd.build::<Command, Command>());
    let version = &mut crd["spec"]["versions"][0];
    let mut fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].clone();
    (fields["spec"], fields["status"]) = (Value::Null, Value::Null);
    oarlock_core::patch::apply(
        version,
        &serde_json::json!({"subresources": null, "schema": {"openAPIV3Schema": {"properties": fields}}}),
    );
    crd
}

pub struct CommandPlanner {
    /// A queue belongs to no namespace, so only Commands in these may open or close one.
    pub queue_namespaces: Vec<String>,
}

impl Planner for CommandPlanner {
    type Subject = Command;
    const EVENT_SOURCE: &'static str = "vc-controller-manager";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Job>(), Watch::of::<Queue>().optional()]
    }

    fn plan(&self, Object { meta, record: command }: &Object<Command>, view: &View) -> Plan {
        let (Target { kind, name, uid, .. }, mut plan) = (&command.target, Plan::default());
        let target = match &**kind {
            "Queue" => Ref { kind: Queue::KIND, key: Key::new("", name) },
            _ => Ref { kind: job::KIND, key: meta.key.sibling(name) },
        };
        let may_command_queues = self.queue_namespaces.iter().any(|namespace| **namespace == *meta.key.namespace);
        let refusal = match (view.meta(&target).filter(|found| found.uid.as_str() == uid), &*command.action) {
            _ if kind == "Queue" && !may_command_queues => {
                Some("its namespace is not among --queue-command-namespaces".into())
            }
            (None, _) if !name.is_empty() && !view.asked(&target) => {
                plan.stage([Request::get(target)]);
                return plan;
            }
            (None, _) => Some(format!("there is no {target} with the uid {uid:?}")),
            (Some(_), _) if kind != "Queue" => return plan,
            (Some(queue), action @ ("OpenQueue" | "CloseQueue")) => {
                plan.stage([Queue::set_open(queue, action == "OpenQueue")]);
                None
            }
            (Some(_), action) => Some(format!("its action is {action:?}: write OpenQueue or CloseQueue")),
        };
        plan.events.extend(refusal.map(|why| Event::warning("CommandIgnored", why)));
        plan.stage([Request::delete(KIND, meta)]);
        plan
    }
}
