//! The contract between a workload kind and the runtime.

use std::sync::Arc;

use serde_json::Value;

use crate::cache::{AnyIndex, Index, Stored, decode_stored};
use crate::kind::Kind;
use crate::metric::Sample;
use crate::object::{MANAGED_LABEL, Object, Record};
use crate::plan::Plan;
use crate::selector::Selector;
use crate::view::View;

/// Decides what one kind of workload needs, as a pure function of what is observed.
pub trait Planner: Send + Sync + 'static {
    type Subject: Record;
    /// The `source.component` of this planner's events.
    const EVENT_SOURCE: &'static str;

    /// Everything that [`plan`](Self::plan) reads from the cache. The subject's own kind is always watched.
    fn watches(&self) -> Vec<Watch>;

    /// Runs again whenever the subject changes, anything that it read through `view` changes, or its wake-up is due.
    fn plan(&self, subject: &Object<Self::Subject>, view: &View) -> Plan;

    /// The subject's share of each gauge. Samples of one series add up.
    fn gauges(&self, _subject: &Object<Self::Subject>, _view: &View) -> Vec<Sample> {
        Vec::new()
    }
}

/// A kind that a planner needs in the cache.
#[derive(Clone)]
pub struct Watch {
    pub kind: &'static Kind,
    pub decode: fn(&Value) -> Arc<dyn Stored>,
    pub metadata_only: bool,
    pub keeps_departed: bool,
    pub labels: Option<Selector>,
    pub fields: Option<&'static str>,
    pub indexes: Vec<AnyIndex>,
    /// The planner runs without this kind if the server lacks it or forbids it.
    pub optional: bool,
    /// Covers every namespace, not only those that the operator serves.
    pub everywhere: bool,
}

impl Watch {
    pub fn of<R: Record>() -> Self {
        Self {
            kind: R::KIND,
            decode: decode_stored::<R>,
            metadata_only: R::METADATA_ONLY,
            keeps_departed: R::OUTLIVES_OBJECT,
            labels: None,
            fields: None,
            indexes: Vec::new(),
            optional: false,
            everywhere: false,
        }
    }

    /// Only the objects that Oarlock made, which [`View::owned`] then finds by their owner.
    pub fn managed<R: Record>() -> Self {
        Self::of::<R>().labelled(MANAGED_LABEL, "true").indexed(&Index::<R>::BY_OWNER)
    }

    #[must_use]
    pub fn labelled(self, label: &str, value: &str) -> Self {
        Self { labels: Some(Selector::equals(label, value)), ..self }
    }

    /// Whatever its value is.
    #[must_use]
    pub fn with_label(self, label: &str) -> Self {
        Self { labels: label.parse().ok(), ..self }
    }

    #[must_use]
    pub fn with_fields(self, selector: &'static str) -> Self {
        Self { fields: Some(selector), ..self }
    }

    #[must_use]
    pub fn indexed<R: Record>(mut self, index: &Index<R>) -> Self {
        self.indexes.push(index.erase());
        self
    }

    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    #[must_use]
    pub fn everywhere(self) -> Self {
        Self { everywhere: true, ..self }
    }

    /// One watch for each kind, wide enough for all who asked for it.
    pub fn merge(watches: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for watch in watches {
            let Some(wide) = merged.iter_mut().find(|wide| wide.kind == watch.kind) else {
                merged.push(watch);
                continue;
            };
            wide.labels.take_if(|labels| Some(&*labels) != watch.labels.as_ref());
            wide.fields.take_if(|fields| Some(*fields) != watch.fields);
            wide.optional &= watch.optional;
            wide.everywhere |= watch.everywhere;
            for index in watch.indexes {
                if wide.indexes.iter().all(|known| known.name != index.name) {
                    wide.indexes.push(index);
                }
            }
        }
        merged
    }
}
