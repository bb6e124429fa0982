//! How much carbon a joule stands for, now and in the hours ahead.

use std::collections::VecDeque;
use std::time::Duration;

use oarlock_core::engine::Fetch;
use oarlock_core::object::{items, text};
use oarlock_core::time::timestamp;
use oarlock_core::{SignedDuration, Timestamp};
use serde_json::Value;

/// The [`Fetch::source`]s. Only the binary knows their URLs.
pub const LATEST: &str = "carbon";
pub const FORECAST: &str = "forecast";

const HISTORY_LIMIT: usize = 1000;

pub fn fetch(source: &'static str) -> Fetch {
    Fetch { source, question: Value::Null, timeout: Duration::from_secs(10) }
}

/// Electricity Maps, the Carbon Aware SDK, or anything that answers as one of them does.
#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub location: String,
    /// The path to the number, such as `a.b.0`.
    pub filter: String,
    /// Multiplies that number into grams a joule.
    pub factor: f64,
    pub interval: SignedDuration,
}

impl Provider {
    /// Electricity Maps answers for the caller's own location if it does not know the zone.
    fn check_zone(&self, answer: &Value) -> Result<(), String> {
        match answer["zone"].as_str() {
            Some(zone) if !zone.eq_ignore_ascii_case(&self.location) => {
                Err(format!("the answer is for the zone {zone:?}, not {:?}: correct the location", self.location))
            }
            _ => Ok(()),
        }
    }

    /// In grams a joule.
    pub fn latest(&self, answer: &Value) -> Result<f64, String> {
        let newest = items(answer).iter().max_by_key(|entry| timestamp(&entry["time"])).unwrap_or(answer);
        self.check_zone(newest)?;
        let found = newest.pointer(&format!("/{}", self.filter.replace('.', "/"))).unwrap_or(&Value::Null);
        let number = found.as_f64().or_else(|| text(found).parse().ok());
        let number = number.filter(|number| (0.0..1e9).contains(number));
        Ok(number.ok_or_else(|| format!("the answer has no intensity at {:?}", self.filter))? * self.factor)
    }

    /// Grams a kilowatt-hour, from each time until the next.
    pub fn forecast(&self, answer: &Value) -> Result<Vec<(Timestamp, f64)>, String> {
        self.check_zone(answer)?;
        let read = |points: &Value, time: &str, value: &str| -> Vec<_> {
            let point =
                |point: &Value| Some((timestamp(&point[time])?, point[value].as_f64().filter(|it| *it >= 0.0)?));
            items(points).iter().filter_map(point).collect()
        };
        let mut points = read(&answer["forecast"], "datetime", "carbonIntensity");
        points.extend(read(&answer[0]["forecastData"], "timestamp", "value"));
        points.sort_by_key(|(time, _)| *time);
        points.dedup_by_key(|(time, _)| *time);
        Ok(points)
    }
}

/// Grams a joule, from each time on. The first value also covers all time before it.
#[derive(Clone, Debug)]
pub struct Intensities(VecDeque<(Timestamp, f64)>);

impl Intensities {
    pub fn constant(grams_per_joule: f64) -> Self {
        Self([(Timestamp::MIN, grams_per_joule)].into())
    }

    pub fn record(&mut self, from: Timestamp, grams_per_joule: f64) {
        if self.0.len() == HISTORY_LIMIT {
            self.0.pop_front();
        }
        self.0.push_back((from, grams_per_joule));
    }

    pub fn at(&self, unix_milliseconds: i64) -> f64 {
        self.0[self.0.partition_point(|(from, _)| from.as_millisecond() <= unix_milliseconds).saturating_sub(1)].1
    }
}
