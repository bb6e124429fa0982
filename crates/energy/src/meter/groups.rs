//! A LabelGroup's turn.

use oarlock_core::problem::summary;
use oarlock_core::{Key, Object, Request, Severity, View};

use super::Meter;
use super::pods::by_uid;
use super::sources::COUNTING;
use crate::group::{self, CARBON_GAUGE, ENERGY_GAUGE, LabelGroup, POD_LABELS, Status};
use crate::ledger::{Admission, Ledger, Totals};

impl Meter {
    pub(super) fn must_reload(&self, group: &Object<LabelGroup>) -> bool {
        let LabelGroup { spec, status } = &group.record;
        let is_new = status.ledger.is_none() && status.inherited().is_none();
        is_new && self.options.reloads && !spec.disable_using_most_recent_value && group::validate(group).is_empty()
    }

    pub(super) fn count_group(&mut self, key: &Key, view: &View) {
        let Some(group) = view.get::<LabelGroup>(key) else { return };
        let status = self.next_status(group);
        if status != group.record.status {
            self.write(&group.meta.uid, Request::status(group, status.encode()));
        }
    }

    fn next_status(&self, group: &Object<LabelGroup>) -> Status {
        let Object { meta, record: LabelGroup { spec, status } } = group;
        let (mut status, now) = (status.clone(), self.pods.indexed_at);
        if let Some(errors) = summary(&group::validate(group), Severity::Error) {
            "Initializing".clone_into(&mut status.phase);
            status.conditions.set(COUNTING, false, "InvalidSpec", &errors, now);
            return status;
        }
        let opening = |totals: Option<Totals>| {
            let admission = if totals.is_some() { Admission::None } else { Admission::All };
            (Ledger { totals, cursor: now, ..Ledger::default() }, admission)
        };
        let (mut ledger, admission) = match status.ledger.take() {
            Some(ledger) => (ledger, Admission::New),
            None if !self.must_reload(group) => opening(status.inherited()),
            None => match self.remembered(group) {
                Ok(totals) => opening(totals),
                Err(why) => {
                    "Reloading".clone_into(&mut status.phase);
                    let hint = "set spec.disableUsingMostRecentValue to start from zero";
                    status.conditions.set(COUNTING, false, "Reloading", &format!("{why} (hint: {hint})"), now);
                    status.describe(spec);
                    return status;
                }
            },
        };
        let (label, value) = spec.labels.first().map_or(("", ""), |first| (POD_LABELS[0], first));
        let pods =
            by_uid(self.pods.labelled(&meta.key.namespace, label, value).filter(|it| spec.matches(&it.pod.meta)));
        self.advance(&meta.key, (&mut ledger, &mut status.conditions), &pods, admission);
        (status.phase, status.ledger) = ("Aggregating".to_owned(), Some(ledger));
        status.describe(spec);
        status
    }

    fn remembered(&self, Object { meta, record }: &Object<LabelGroup>) -> Result<Option<Totals>, String> {
        let value = |gauge| match self.sources.remembered.get(gauge) {
            Some(Ok(series)) => Ok(record.spec.remembered(&meta.key.namespace, series)),
            Some(Err(why)) => Err(format!("cannot read the old totals: {why}")),
            None => Err("the old totals are being read".to_owned()),
        };
        Ok(group::totals_of(value(ENERGY_GAUGE)?, value(CARBON_GAUGE)?))
    }
}
