//! SusQL's LabelGroup.

use std::collections::BTreeMap;

use oarlock_core::metric::{Sample, Shape};
use oarlock_core::names::is_label_value;
use oarlock_core::object::text;
use oarlock_core::schema::{Column, Crd, with_optional_spec};
use oarlock_core::{Conditions, FieldPath, Kind, Meta, Object, Problem, Record, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ledger::{Ledger, Totals};
use crate::prometheus;

pub const KIND: &Kind = &Kind::new("susql.ibm.com/v1", "LabelGroup", "labelgroups");
pub const ENERGY_GAUGE: &str = "susql_total_energy_joules";
pub const CARBON_GAUGE: &str = "susql_total_carbon_dioxide_grams";
/// Keeps equal labels in two namespaces apart. A scrape would overwrite `namespace`.
const NAMESPACE_LABEL: &str = "susql_namespace";

pub(crate) const POD_LABELS: [&str; 6] =
    ["susql.label/1", "susql.label/2", "susql.label/3", "susql.label/4", "susql.label/5", "susql.label/6"];

pub(crate) const COUNTING: Column =
    Column::new("Counting", "string", r#".status.conditions[?(@.type=="Counting")].reason"#);

pub fn crd() -> Value {
    const COLUMNS: &[Column] = &[
        Column::new("Joules", "string", ".status.totalEnergy"),
        Column::new("Grams", "string", ".status.totalCarbon"),
        COUNTING,
        Column::new("Age", "date", ".metadata.creationTimestamp"),
    ];
    let description = "The energy and carbon of the pods in its namespace that carry some labels.";
    let crd = Crd { kind: KIND, short_names: &[], description, columns: COLUMNS, root_rules: Vec::new() };
    with_optional_spec(crd.build::<Spec, Status>())
}

#[derive(Clone, Debug, PartialEq)]
pub struct LabelGroup {
    pub spec: Spec,
    pub status: Status,
}

impl Record for LabelGroup {
    const KIND: &'static Kind = KIND;

    fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { spec: json::decode(object, "spec")?, status: json::decode(object, "status")? })
    }
}

/// Which pods count.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Up to six values. A pod counts if its label `susql.label/N` has the Nth, for each of them.
    pub labels: Vec<String>,
    /// A new group starts from zero, not from the totals that Prometheus remembers.
    pub disable_using_most_recent_value: bool,
}

/// The totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Initializing while the labels are invalid, Reloading until Prometheus has given the old totals, then Aggregating.
    pub phase: String,
    /// The labels that a pod needs.
    pub kubernetes_labels: BTreeMap<String, String>,
    /// The labels of this group's gauges.
    pub prometheus_labels: BTreeMap<String, String>,
    /// Finds the gauge of joules.
    pub susql_prometheus_energy_query: String,
    /// Finds the gauge of grams.
    pub susql_prometheus_carbon_query: String,
    /// Joules. Absent until there is data.
    pub total_energy: Option<String>,
    /// Grams of carbon dioxide. Absent until there is data.
    pub total_carbon: Option<String>,
    /// SusQL's own baseline. Oarlock drops it.
    pub active_container_ids: BTreeMap<String, f64>,
    /// Counting says where the figures come from, or why they stand still.
    pub conditions: Conditions,
    pub ledger: Option<Ledger>,
}

pub fn validate(group: &Object<LabelGroup>) -> Vec<Problem> {
    let (labels, field) = (&group.record.spec.labels, FieldPath::from("spec.labels"));
    if labels.len() > POD_LABELS.len() {
        return vec![Problem::error(field, format!("has {} entries", labels.len()), "give at most 6")];
    }
    let invalid = labels.iter().enumerate().filter(|(_, value)| !is_label_value(value));
    let hint = "use at most 63 letters, digits, '-', '_' and '.'";
    invalid
        .map(|(index, value)| {
            Problem::error(field.index(index), format!("is {value:?}, which no pod's label can be"), hint)
        })
        .collect()
}

impl Spec {
    pub fn matches(&self, pod: &Meta) -> bool {
        POD_LABELS.iter().zip(&self.labels).all(|(name, value)| pod.label(name) == Some(value))
    }

    fn gauge_labels(&self) -> BTreeMap<String, String> {
        let value = |index: usize| self.labels.get(index).cloned().unwrap_or_default();
        (0..POD_LABELS.len()).map(|index| (format!("susql_label_{}", index + 1), value(index))).collect()
    }

    /// This group's value among the series of a gauge. SusQL's have no namespace.
    pub(crate) fn remembered(&self, namespace: &str, series: &[Value]) -> Option<f64> {
        let labels = self.gauge_labels();
        let highest = |namespace: &str| {
            let is_own = |series: &&Value| {
                let label = |name: &str| text(&series["metric"][name]);
                label(NAMESPACE_LABEL) == namespace && labels.iter().all(|(name, value)| label(name) == value)
            };
            series.iter().filter(is_own).filter_map(|series| prometheus::value(&series["value"])).reduce(f64::max)
        };
        highest(namespace).or_else(|| highest(""))
    }
}

pub(crate) fn totals_of(joules: Option<f64>, grams: Option<f64>) -> Option<Totals> {
    let grams = grams.filter(|grams| grams.is_finite()).unwrap_or(0.0);
    Some(Totals { millijoules: (joules? * 1000.0).round() as i64, grams, ..Totals::default() })
}

impl Status {
    /// The totals in a status that SusQL wrote.
    pub(crate) fn inherited(&self) -> Option<Totals> {
        let number = |text: &Option<String>| text.as_ref()?.parse().ok();
        totals_of(number(&self.total_energy), number(&self.total_carbon))
    }

    /// `spec` must be valid.
    pub(crate) fn describe(&mut self, spec: &Spec) {
        self.kubernetes_labels = POD_LABELS.map(str::to_owned).into_iter().zip(spec.labels.clone()).collect();
        self.prometheus_labels = spec.gauge_labels();
        let matchers: Vec<_> = self.prometheus_labels.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        self.susql_prometheus_energy_query = format!("{ENERGY_GAUGE}{{{}}}", matchers.join(","));
        self.susql_prometheus_carbon_query = format!("{CARBON_GAUGE}{{{}}}", matchers.join(","));
        self.active_container_ids.clear();
        if let Some(totals) = self.ledger.as_ref().and_then(|ledger| ledger.totals) {
            self.total_energy = Some(format!("{:.2}", totals.joules()));
            self.total_carbon = Some(format!("{:.10}", totals.grams));
        }
    }

    pub(crate) fn encode(&self) -> Value {
        let mut status = json::encode(self);
        // Empty values count in these.
        for (field, labels) in
            [("kubernetesLabels", &self.kubernetes_labels), ("prometheusLabels", &self.prometheus_labels)]
        {
            status[field] = serde_json::json!(labels);
        }
        status
    }
}

/// Two groups with the same labels in one namespace share their series, which shows the higher total.
pub(crate) fn gauges<'a>(groups: impl Iterator<Item = &'a Object<LabelGroup>>) -> Vec<Sample> {
    let mut series = BTreeMap::<_, Totals>::new();
    for Object { meta, record: LabelGroup { status, .. } } in groups {
        if let Some(totals) = status.ledger.as_ref().and_then(|ledger| ledger.totals) {
            let shown = series.entry((&*meta.key.namespace, &status.prometheus_labels)).or_insert(totals);
            *shown = if totals.millijoules > shown.millijoules { totals } else { *shown };
        }
    }
    let samples = series.into_iter().flat_map(|((namespace, labels), totals)| {
        [
            (ENERGY_GAUGE, "Energy of a LabelGroup.", totals.joules()),
            (CARBON_GAUGE, "Carbon dioxide of a LabelGroup.", totals.grams),
        ]
        .map(|(name, help, value)| {
            let sample = Sample::new(name, help, Shape::Gauge, value);
            labels
                .iter()
                .fold(sample, |sample, (name, value)| sample.label(name, value))
                .label(NAMESPACE_LABEL, namespace)
        })
    });
    samples.collect()
}
