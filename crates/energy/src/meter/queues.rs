//! A queue's turn: it adds up what its workloads' ledgers have gained.
//!
//! **Invariant:** the queue stores its totals together with how much of each ledger they hold. It forgets a ledger
//! only once the ledger has stored that figure itself, so the list stays short and nothing counts twice.

use std::collections::BTreeMap;

use oarlock_core::engine::Turn;
use oarlock_core::gang::Queue;
use oarlock_core::metric::{Sample, Shape};
use oarlock_core::{Key, Meta, Record};
use serde::{Deserialize, Serialize};

use super::Meter;
use crate::ledger::Totals;
use crate::workload;

const ACCOUNT_ANNOTATION: &str = "oarlock.dev/energy-account";
/// An object's annotations hold 256 KiB. Further ledgers wait until these have been forgotten.
const LEDGER_LIMIT: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Account {
    totals: Option<Totals>,
    /// By the ledger's uid.
    pub counted: BTreeMap<String, Totals>,
}

impl Account {
    pub fn of(queue: &Meta) -> Self {
        queue.annotation(ACCOUNT_ANNOTATION).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

impl Meter {
    pub(super) fn count_queue(&mut self, key: &Key, turn: &Turn) {
        let Some(queue) = turn.view.get::<Queue>(key) else { return };
        let Account { mut totals, counted: before } = Account::of(&queue.meta);
        let mut counted = BTreeMap::new();
        let mut room = LEDGER_LIMIT.saturating_sub(before.len());
        for ledger in self.ledgers.values().filter(|ledger| ledger.record.status.queue.as_deref() == Some(&key.name)) {
            let (uid, status) = (ledger.meta.uid.as_str(), &ledger.record.status);
            let Some(now) = status.totals().filter(|now| *now != status.reported) else { continue };
            if !before.contains_key(uid) {
                let Some(left) = room.checked_sub(1) else { continue };
                room = left;
            }
            totals.get_or_insert_default().add_rise(before.get(uid).unwrap_or(&status.reported), &now);
            counted.insert(uid.to_owned(), now);
        }
        if let Some(shown) = totals {
            let mut annotations = workload::annotations(&shown);
            annotations.push((ACCOUNT_ANNOTATION, serde_json::json!(Account { totals, counted }).to_string()));
            self.annotate(Queue::KIND, &queue.meta, annotations);
        }
    }
}

pub(super) fn gauges(queue: &Meta) -> Vec<Sample> {
    let Some(totals) = Account::of(queue).totals else { return Vec::new() };
    let gauge = |name, help, value| Sample::new(name, help, Shape::Gauge, value).label("queue", &*queue.key.name);
    let modelled = totals.modelled_millijoules as f64 / 1000.0;
    let joules =
        [("measured", totals.joules() - modelled), ("modelled", modelled)].into_iter().filter(|(_, it)| *it > 0.0);
    let joules = joules.map(|(source, it)| {
        gauge("oarlock_queue_energy_joules", "Energy of a queue's workloads.", it).label("source", source)
    });
    joules
        .chain([gauge("oarlock_queue_carbon_grams", "Carbon dioxide of a queue's workloads.", totals.grams)])
        .collect()
}
