//! A workload's turn.

use oarlock_core::engine::Turn;
use oarlock_core::gang::Queue;
use oarlock_core::time::after;
use oarlock_core::{Key, Kind, Meta, Object, Ref, Request, View, json};
use serde_json::{Map, json};

use super::Meter;
use super::pods::{MEMORY, by_uid};
use super::queues::Account;
use crate::ledger::{Admission, Ledger, Sighting};
use crate::workload::{self, EnergyLedger, Status};

impl Meter {
    /// Pods that ended long ago open no ledger, so turning this on does not write to every finished workload.
    pub(super) fn open_ledgers(&mut self, turn: &Turn) {
        let mut wanted = Vec::new();
        for kind in &self.options.workloads {
            for key in self.pods.values_of(kind.pod_label).filter(|key| (turn.serves)(&key.namespace)) {
                let Some(workload) = turn.view.meta(&Ref { kind: kind.watch.kind, key }) else { continue };
                let is_recent = |pod: Sighting| pod.end().is_none_or(|end| turn.view.now <= after(end, MEMORY));
                let mut pods = self.pods.labelled(&workload.key.namespace, kind.pod_label, &workload.key.name);
                if pods.any(is_recent) && !self.ledgers.contains_key(&workload::ledger_of(workload).key) {
                    wanted.push((&workload.uid, workload::manifest(kind.watch.kind, workload)));
                }
            }
        }
        wanted.into_iter().for_each(|(uid, manifest)| self.write(uid, Request::create(manifest)));
    }

    pub(super) fn count_workload(&mut self, key: &Key, view: &View) {
        let Some(stored) = view.get::<EnergyLedger>(key) else { return };
        let Object { meta, record: EnergyLedger { spec, status: before } } = stored;
        let Some(kind) = self.options.workloads.iter().find(|kind| kind.watch.kind.name == spec.kind) else { return };
        let (kind, label) = (kind.watch.kind, kind.pod_label);
        let namesake = view.meta(&Ref { kind, key: key.sibling(&spec.name) });
        let workload = namesake.filter(|workload| workload.uid.as_str() == spec.uid);
        let is_member = |uid: &str| before.ledger.as_ref().is_some_and(|ledger| ledger.members.contains_key(uid));
        // Another workload may have had the name before, or have it now.
        let is_own = |Sighting { pod, .. }: &Sighting| match (workload, namesake) {
            (Some(workload), _) => pod.meta.created >= workload.created,
            (None, successor) => {
                is_member(pod.meta.uid.as_str()) || successor.is_none_or(|it| pod.meta.created < it.created)
            }
        };
        let pods = by_uid(self.pods.labelled(&key.namespace, label, &spec.name).filter(is_own));

        let mut status = before.clone();
        let first_end = pods.values().filter_map(Sighting::end).min();
        let cursor =
            first_end.unwrap_or(view.now).clamp(after(view.now, -MEMORY * 2), view.now).min(self.pods.indexed_at);
        let admission = if status.ledger.is_some() { Admission::New } else { Admission::All };
        let ledger = status.ledger.get_or_insert(Ledger { cursor, ..Ledger::default() });
        self.advance(key, (ledger, &mut status.conditions), &pods, admission);
        let is_idle = ledger.members.is_empty();
        let queue = pods.values().filter_map(|it| Some((it.pod.meta.created, self.pods.queue_of(it.pod)?))).max();
        let is_reported = follow_queue(stored, &mut status, queue.map(|(_, queue)| queue), view);

        if status != *before {
            self.write(&meta.uid, Request::status(stored, json::encode(&status)));
        } else if workload.is_none() && is_idle && is_reported {
            self.write(&meta.uid, Request::delete_if_unchanged(workload::KIND, meta));
        }
        // Only what is stored is shown, so that the figure never falls.
        if let (Some(workload), Some(totals)) = (workload, before.totals()) {
            self.annotate(kind, workload, workload::annotations(&totals));
        }
    }

    pub(super) fn annotate(&mut self, kind: &'static Kind, object: &Meta, annotations: Vec<(&str, String)>) {
        if annotations.iter().any(|(name, value)| object.annotation(name) != Some(value)) {
            let annotations: Map<_, _> =
                annotations.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
            self.write(&object.uid, Request::patch(kind, object, json!({"metadata": {"annotations": annotations}})));
        }
    }
}

/// Notes how much the queue has counted. Returns whether that is everything that was stored.
fn follow_queue(stored: &Object<EnergyLedger>, status: &mut Status, current: Option<&str>, view: &View) -> bool {
    let queue = status.queue.as_ref().and_then(|name| view.get::<Queue>(&Key::new("", name)));
    let counted = queue.and_then(|queue| Account::of(&queue.meta).counted.remove(stored.meta.uid.as_str()));
    status.reported = counted.filter(|it| it.millijoules >= status.reported.millijoules).unwrap_or(status.reported);
    let is_reported = queue.is_none() || stored.record.status.totals().unwrap_or_default() == status.reported;
    if let Some(current) = current.filter(|_| is_reported) {
        status.queue = Some(current.to_owned());
    }
    is_reported
}
