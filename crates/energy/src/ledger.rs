//! The account of one set of pods.
//!
//! **Invariant:** the totals and the last reading of each counter are stored in one write. A step that is lost or
//! repeated therefore counts nothing twice, and no total ever falls.

mod member;

use std::collections::BTreeMap;

use oarlock_core::pod::Pod;
use oarlock_core::schema::Time;
use oarlock_core::time::after;
use oarlock_core::{Object, SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::member::Member;
use crate::carbon::Intensities;
use crate::model::Model;
use crate::prometheus::Window;

/// How far before the cursor a query starts: more than one scrape at Prometheus' default interval.
pub const LOOK_BACK: SignedDuration = SignedDuration::from_secs(90);
/// How long after its end a pod's last samples can still come.
const LINGER: SignedDuration = SignedDuration::from_secs(150);
/// How late the watch may show a new pod. Less than [`LINGER`], so that a pod that has left is never taken for new.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(60);
/// Keeps the object well within what etcd stores.
pub const MEMBER_LIMIT: usize = 2000;

/// Energy and carbon so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// Whole numbers add up exactly.
    pub millijoules: i64,
    /// The part of that which is an estimate.
    pub modelled_millijoules: i64,
    /// Of carbon dioxide, at the intensity of each sample's time.
    pub grams: f64,
}

impl Totals {
    pub fn joules(&self) -> f64 {
        self.millijoules as f64 / 1000.0
    }

    pub fn source(&self) -> &'static str {
        match self.modelled_millijoules {
            0 => "measured",
            part if part == self.millijoules => "modelled",
            _ => "partly-modelled",
        }
    }

    /// Adds what `now` has more than `before`.
    pub fn add_rise(&mut self, before: &Self, now: &Self) {
        let add =
            |total: &mut i64, before: i64, now: i64| *total = total.saturating_add(now.saturating_sub(before).max(0));
        add(&mut self.millijoules, before.millijoules, now.millijoules);
        add(&mut self.modelled_millijoules, before.modelled_millijoules, now.modelled_millijoules);
        self.grams += (now.grams - before.grams).max(0.0);
    }

    fn book(&mut self, millijoules: i64, grams_per_joule: f64) {
        self.millijoules = self.millijoules.saturating_add(millijoules);
        self.grams += millijoules as f64 / 1000.0 * grams_per_joule;
    }
}

/// What Oarlock needs to go on counting exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// Absent until there is data.
    pub totals: Option<Totals>,
    /// Samples up to this time are counted.
    #[schemars(with = "Time")]
    pub cursor: Timestamp,
    /// The pods that count, by uid.
    pub members: BTreeMap<String, Member>,
    /// How many pods do not, since the ledger is full.
    pub uncounted_pods: u32,
    /// How many rises were left out, since no pod can draw that much power.
    pub rejected_samples: u32,
    /// The last time without an operator. A pod that came and went within it is missing from the totals.
    pub gap: Option<String>,
}

/// A pod that exists, or did a short while ago.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub pod: &'a Object<Pod>,
    /// When its deletion was seen.
    pub departed: Option<Timestamp>,
}

impl Sighting<'_> {
    pub fn end(&self) -> Option<Timestamp> {
        let Object { meta, record } = self.pod;
        let finished = record.containers.iter().filter_map(|container| container.exit()?.finished).max();
        record.has_ended().then(|| finished.unwrap_or(meta.created)).or(self.departed)
    }
}

/// Which pods bring along what their counters show already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// A new account.
    All,
    /// Those that were created after the cursor.
    New,
    /// The totals come from elsewhere, and may hold that already.
    None,
}

impl Ledger {
    /// Makes the members follow `matching`. `namesakes` finds the pods that have or had a name.
    pub fn enrol<'a>(
        &mut self,
        matching: &BTreeMap<&str, Sighting>,
        namesakes: impl Fn(&str) -> Vec<Sighting<'a>>,
        admission: Admission,
        now: Timestamp,
    ) {
        let replaced = |name: &str, created: Timestamp| {
            namesakes(name).iter().map(|other| other.pod.meta.created).filter(|other| *other > created).min()
        };
        for (uid, member) in &mut self.members {
            member.replaced = member.replaced.or_else(|| replaced(&member.name, member.created));
            let is_itself = |other: &Sighting| other.pod.meta.uid.as_str() == uid;
            match matching.get(&**uid) {
                Some(sighting) => member.ended = member.ended.or(sighting.end()),
                None if member.ended.is_some() => {}
                None => (member.ended, member.has_left) = (Some(now), namesakes(&member.name).iter().any(is_itself)),
            }
        }

        let (was_idle, newcomers_from) = (self.members.is_empty(), after(self.cursor, -WATCH_LAG));
        self.uncounted_pods = 0;
        for (uid, sighting) in matching {
            let Object { meta, .. } = sighting.pod;
            let is_whole = admission == Admission::All || admission == Admission::New && meta.created >= newcomers_from;
            if self.members.contains_key(*uid) || sighting.end().is_some() && !is_whole {
                continue;
            }
            if self.members.len() >= MEMBER_LIMIT {
                self.uncounted_pods += 1;
                continue;
            }
            let replaced = replaced(&meta.key.name, meta.created);
            let (name, created, ended) = (meta.key.name.to_string(), meta.created, sighting.end());
            self.members
                .insert((*uid).to_owned(), Member { name, created, ended, replaced, is_whole, ..Member::default() });
        }
        // An idle ledger is not written, so its cursor stands still. Nothing happened before the first of these pods.
        if was_idle && !self.members.is_empty() {
            let first = self.members.values().map(|member| if member.is_whole { member.created } else { now }).min();
            self.cursor = self.cursor.max(first.unwrap_or(now).min(now));
        }
    }

    /// Counts the samples in `window`, if it goes on from the cursor.
    pub fn measure(&mut self, namespace: &str, window: &Window, intensities: &Intensities) {
        if self.members.is_empty() || window.from > after(self.cursor, -LOOK_BACK) || window.to <= self.cursor {
            return;
        }
        for (uid, member) in &mut self.members {
            let steps = member.read(uid, namespace, window, self.cursor);
            for (time, millijoules) in steps {
                let totals = self.totals.get_or_insert_default();
                match millijoules {
                    Some(millijoules) => totals.book(millijoules, intensities.at(time)),
                    None => self.rejected_samples = self.rejected_samples.saturating_add(1),
                }
            }
        }
        self.move_to(window.to);
    }

    pub fn estimate(
        &mut self,
        matching: &BTreeMap<&str, Sighting>,
        model: &Model,
        intensities: &Intensities,
        now: Timestamp,
    ) {
        if self.members.is_empty() || now <= self.cursor {
            return;
        }
        for (uid, member) in &mut self.members {
            // Nobody knows when a pod ended that vanished unseen, so its last stretch is left out.
            let Some(Sighting { pod, .. }) = matching.get(&**uid) else { continue };
            let Some(start) = pod.record.containers.iter().filter_map(|container| container.started()).min() else {
                continue;
            };
            let from = if member.is_whole { start } else { self.cursor.max(member.estimated_to.unwrap_or(start)) };
            let to = member.ended.map_or(now, |ended| ended.min(now)).max(from);
            let millijoules =
                (model.watts(pod.record.requests()) * to.duration_since(from).as_millis_f64()).round() as i64;
            let totals = self.totals.get_or_insert_default();
            totals.book(millijoules, intensities.at(to.as_millisecond()));
            totals.modelled_millijoules = totals.modelled_millijoules.saturating_add(millijoules);
            // If a meter takes over, it starts from a new baseline.
            (member.is_whole, member.estimated_to) = (false, Some(to));
            member.counters.clear();
        }
        self.move_to(now);
    }

    fn move_to(&mut self, cursor: Timestamp) {
        self.cursor = cursor;
        self.members.retain(|_, member| member.ended.is_none_or(|ended| cursor <= after(ended, LINGER)));
    }
}
