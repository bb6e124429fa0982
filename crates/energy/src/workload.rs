//! A workload's ledger, and the annotations that show totals on workloads and queues.

use oarlock_core::names::digest;
use oarlock_core::schema::{Column, Crd};
use oarlock_core::{Conditions, Kind, Manifest, Meta, Record, Ref, Watch, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ledger::{Ledger, Totals};

pub const KIND: &Kind = &Kind::new("oarlock.dev/v1alpha1", "EnergyLedger", "energyledgers");

pub const JOULES_ANNOTATION: &str = "oarlock.dev/energy-joules";
pub const GRAMS_ANNOTATION: &str = "oarlock.dev/carbon-grams";
/// `measured`, `modelled` or `partly-modelled`.
pub const SOURCE_ANNOTATION: &str = "oarlock.dev/energy-source";

/// A kind of workload that gets a ledger.
#[derive(Clone)]
pub struct Accounted {
    pub watch: Watch,
    /// On each of its pods: the workload's name.
    pub pod_label: &'static str,
}

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Kind", "string", ".spec.kind"),
        Column::new("Workload", "string", ".spec.name"),
        Column::new("Millijoules", "integer", ".status.ledger.totals.millijoules"),
        crate::group::COUNTING,
    ];
    let description = "One workload's energy and carbon. Oarlock makes and removes it.";
    Crd { kind: KIND, short_names: &[], description, columns: COLUMNS, root_rules: Vec::new() }.build::<Spec, Status>()
}

#[derive(Clone, Debug, PartialEq)]
pub struct EnergyLedger {
    pub spec: Spec,
    pub status: Status,
}

impl Record for EnergyLedger {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: json::decode(object, "spec")?, status: json::decode(object, "status")? })
    }
}

/// The workload, in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spec {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// The account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    /// Counting says where the figures come from, or why they stand still.
    pub conditions: Conditions,
    pub ledger: Option<Ledger>,
    /// The queue that its pods ran in.
    pub queue: Option<String>,
    /// What that queue is known to have added to its own totals.
    pub reported: Totals,
}

impl Status {
    pub fn totals(&self) -> Option<Totals> {
        self.ledger.as_ref()?.totals
    }
}

pub(crate) fn ledger_of(workload: &Meta) -> Ref {
    let start = workload.key.name.get(..40).unwrap_or(&workload.key.name).trim_end_matches(['.', '-']);
    Ref { kind: KIND, key: workload.key.sibling(&format!("{start}-{}", &digest(&[workload.uid.as_str()])[..10])) }
}

/// It has no owner, since it outlives the workload until the queue has its last joules.
pub(crate) fn manifest(kind: &Kind, workload: &Meta) -> Manifest {
    let key = ledger_of(workload).key;
    let spec = json!({"kind": kind.name, "name": &*workload.key.name, "uid": workload.uid.as_str()});
    Manifest::new(KIND, json!({"metadata": {"namespace": &*key.namespace, "name": &*key.name}, "spec": spec}))
}

pub(crate) fn annotations(totals: &Totals) -> Vec<(&'static str, String)> {
    vec![
        (JOULES_ANNOTATION, format!("{:.2}", totals.joules())),
        (GRAMS_ANNOTATION, format!("{:.6}", totals.grams)),
        (SOURCE_ANNOTATION, totals.source().to_owned()),
    ]
}
