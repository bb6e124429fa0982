//! One pod's counters, and what each new sample adds.

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::schema::Time;
use oarlock_core::{Key, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::prometheus::{GPU, Reading, Window};

/// Prometheus' default scrape timeout. Samples closer than this come from two replicas.
const SKEW_MILLISECONDS: i64 = 10_000;
const IMPOSSIBLE_WATTS: i64 = 100_000;
/// A meter can report a minute's energy in one step.
const SHORTEST_STEP_MILLISECONDS: i64 = 60_000;
/// A container that keeps crashing gets new counters each time.
const COUNTER_LIMIT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    #[schemars(with = "Time")]
    pub created: Timestamp,
    #[schemars(with = "Time")]
    pub ended: Option<Timestamp>,
    /// When another pod took its name.
    #[schemars(with = "Time")]
    pub replaced: Option<Timestamp>,
    /// It runs on, but no longer matches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_left: bool,
    /// What it used before it joined has yet to be counted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_whole: bool,
    /// The last sample of each counter: Unix milliseconds, and millijoules.
    pub counters: BTreeMap<String, [i64; 2]>,
    /// Counters of an earlier pod with its name.
    pub foreign: BTreeSet<String>,
    #[schemars(with = "Time")]
    pub estimated_to: Option<Timestamp>,
}

/// What a sample adds, or `None` if that is impossible, and the next baseline.
fn step([then, before]: [i64; 2], reading: &Reading, is_gpu: bool) -> (Option<i64>, i64) {
    let (now, elapsed) = (reading.millijoules, reading.time.saturating_sub(then));
    let (rise, baseline) = match now.saturating_sub(before) {
        rise @ 0.. => (rise, now),
        // It sums live processes, so it falls partway when one exits.
        _ if is_gpu => (0, now),
        _ if elapsed < SKEW_MILLISECONDS && now > before / 2 => (0, before),
        _ => (now, now),
    };
    let most = IMPOSSIBLE_WATTS.saturating_mul(elapsed.max(SHORTEST_STEP_MILLISECONDS));
    ((rise <= most).then_some(rise), baseline)
}

impl Member {
    /// The time of each new sample, and what it adds.
    pub(super) fn read(
        &mut self,
        uid: &str,
        namespace: &str,
        window: &Window,
        cursor: Timestamp,
    ) -> Vec<(i64, Option<i64>)> {
        let by_uid = window.by_uid.get(uid);
        let Some(counters) = by_uid.or_else(|| window.by_name.get(&Key::new(namespace, &self.name))) else {
            return Vec::new();
        };
        let last = self.ended.filter(|_| self.has_left).map_or(i64::MAX, Timestamp::as_millisecond);
        let (known, mut steps) = (self.counters.len(), Vec::new());
        for (name, readings) in counters {
            let first = readings[0];
            let mut state = self.counters.get(name).copied();
            if state.is_none() && by_uid.is_none() {
                if first.time < self.created.as_millisecond() {
                    self.foreign.insert(name.clone());
                }
                if self.foreign.contains(name) || self.replaced.is_some_and(|at| first.time >= at.as_millisecond()) {
                    continue;
                }
            }
            let mut readings = &readings[..readings.partition_point(|reading| reading.time <= last)];
            // Either the pod joined late, or this counter may have been dropped for want of room.
            let may_be_counted =
                known == 0 && !self.is_whole || known >= COUNTER_LIMIT && first.time <= cursor.as_millisecond();
            if state.is_none() && may_be_counted && !readings.is_empty() {
                let earlier = readings.partition_point(|reading| reading.time <= cursor.as_millisecond()).max(1);
                state = Some([readings[earlier - 1].time, readings[earlier - 1].millijoules]);
                steps.push((first.time, Some(0)));
            }
            if let Some([counted, _]) = state {
                readings = &readings[readings.partition_point(|reading| reading.time <= counted)..];
            }
            for reading in readings {
                let whole = (Some(reading.millijoules), reading.millijoules);
                let (added, baseline) = state.map_or(whole, |state| step(state, reading, name == GPU));
                steps.push((reading.time, added));
                state = Some([reading.time, baseline]);
            }
            self.counters.extend(state.map(|state| (name.clone(), state)));
        }
        self.is_whole &= self.counters.is_empty();
        self.foreign.retain(|name| counters.contains_key(name));
        // Only counters that the meter no longer reports are dropped.
        while self.counters.len() > COUNTER_LIMIT {
            let silent = self.counters.iter().filter(|(name, _)| !counters.contains_key(*name));
            let Some(oldest) = silent.min_by_key(|(_, state)| state[0]).map(|(name, _)| name.clone()) else { break };
            self.counters.remove(&oldest);
        }
        steps
    }
}
