//! Amounts of CPU, memory and the rest, by resource name.

use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;

use serde_json::Value;

use crate::quantity::Quantity;

/// Amounts of CPU are in thousandths of a core. All others are in whole units, as kube-scheduler counts them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Cpu,
    Memory,
    Pods,
    /// `ephemeral-storage`, huge pages and extended resources. Only [`Resource::named`] should build one.
    Other(Arc<str>),
}

impl Resource {
    pub fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "pods" => Self::Pods,
            other => Self::Other(other.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Pods => "pods",
            Self::Other(name) => name,
        }
    }

    /// Rounds up, and stops at the largest amount.
    pub fn amount(&self, quantity: Quantity) -> u64 {
        let amount = if *self == Self::Cpu { quantity.millis() } else { quantity.millis().div_ceil(1000) };
        amount.try_into().unwrap_or(u64::MAX)
    }

    /// An amount as a user would write it.
    pub fn quantity(&self, amount: u64) -> Quantity {
        if *self == Self::Cpu { Quantity::from_millis(amount) } else { Quantity::from_units(amount) }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A resource that is not listed counts as zero, except in a [limit](Self::over_limit). Only decoding, collecting
/// and [`set`](Self::set) list a zero: arithmetic drops it, so that adding and then subtracting leaves no trace.
/// Sums stop at the largest amount and differences at zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources(Vec<(Resource, u64)>);

impl Resources {
    pub const NONE: Self = Self(Vec::new());

    /// Reads a map such as `{cpu: 2, memory: 4Gi}`. Anything but a map is empty.
    ///
    /// # Errors
    /// A sentence that names the resource and quotes its value.
    pub fn decode(map: &Value) -> Result<Self, String> {
        let entry = |(name, value): (&String, &Value)| {
            let parsed = value.as_str().map_or_else(|| value.to_string().parse(), str::parse);
            let resource = Resource::named(name);
            let amount = resource.amount(parsed.map_err(|error| format!("`{name}`: {error}"))?);
            Ok((resource, amount))
        };
        map.as_object().into_iter().flatten().map(entry).collect()
    }

    pub fn to_json(&self) -> Value {
        self.iter().map(|(resource, amount)| (resource.name(), resource.quantity(amount).to_string())).collect()
    }

    /// CPU, memory, pods, then the others by name.
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        self.0.iter().map(|(resource, amount)| (resource, *amount))
    }

    pub fn listed(&self, resource: &Resource) -> Option<u64> {
        self.iter().find(|(known, _)| *known == resource).map(|(_, amount)| amount)
    }

    pub fn get(&self, resource: &Resource) -> u64 {
        self.listed(resource).unwrap_or(0)
    }

    pub fn set(&mut self, resource: Resource, amount: u64) {
        match self.0.binary_search_by(|(known, _)| known.cmp(&resource)) {
            Ok(at) => self.0[at].1 = amount,
            Err(at) => self.0.insert(at, (resource, amount)),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Resource, u64) -> bool) {
        self.0.retain(|(resource, amount)| keep(resource, *amount));
    }

    pub fn is_zero(&self) -> bool {
        self.iter().all(|(_, amount)| amount == 0)
    }

    fn merge(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        for (resource, amount) in other.iter() {
            self.set(resource.clone(), combine(self.get(resource), amount));
        }
        self.retain(|_, amount| amount > 0);
    }

    /// Changes each listed amount.
    #[must_use]
    pub fn map(&self, mut change: impl FnMut(&Resource, u64) -> u64) -> Self {
        let changed = self.iter().map(|(resource, amount)| (resource.clone(), change(resource, amount)));
        Self(changed.filter(|(_, amount)| *amount > 0).collect())
    }

    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum += other;
        sum
    }

    #[must_use]
    pub fn minus(&self, other: &Self) -> Self {
        self.map(|resource, amount| amount.saturating_sub(other.get(resource)))
    }

    #[must_use]
    pub fn times(&self, count: u64) -> Self {
        self.map(|_, amount| amount.saturating_mul(count))
    }

    /// The larger amount of each resource.
    #[must_use]
    pub fn at_least(&self, other: &Self) -> Self {
        let mut larger = self.clone();
        larger.merge(other, u64::max);
        larger
    }

    /// The smaller amount of each resource.
    #[must_use]
    pub fn at_most(&self, other: &Self) -> Self {
        self.map(|resource, amount| amount.min(other.get(resource)))
    }

    /// As [`at_most`](Self::at_most), but what `limit` does not list is unlimited.
    #[must_use]
    pub fn limited_by(&self, limit: &Self) -> Self {
        self.map(|resource, amount| amount.min(limit.listed(resource).unwrap_or(u64::MAX)))
    }

    /// The first resource of which there is more here than in `room`.
    pub fn exceeding(&self, room: &Self) -> Option<&Resource> {
        self.iter().find(|(resource, amount)| *amount > room.get(resource)).map(|(resource, _)| resource)
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.exceeding(room).is_none()
    }

    /// As [`exceeding`](Self::exceeding), but what `limit` does not list is unlimited.
    pub fn over_limit(&self, limit: &Self) -> Option<&Resource> {
        let is_over = |(resource, amount): &(&Resource, u64)| limit.listed(resource).is_some_and(|most| *amount > most);
        self.iter().find(is_over).map(|(resource, _)| resource)
    }

    /// The largest fraction of `whole` over its resources. Those of which `whole` has none are left out.
    pub fn dominant_share(&self, whole: &Self) -> f64 {
        let shares = whole.iter().filter(|(_, all)| *all > 0);
        shares.map(|(resource, all)| self.get(resource) as f64 / all as f64).fold(0.0, f64::max)
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.merge(other, u64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.merge(other, u64::saturating_sub);
    }
}

impl<'a> Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        let mut sum = Self::NONE;
        parts.for_each(|part| sum += part);
        sum
    }
}

/// Of two amounts for one resource, the later wins.
impl FromIterator<(Resource, u64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Resource, u64)>>(entries: I) -> Self {
        let mut all = Self::NONE;
        entries.into_iter().for_each(|(resource, amount)| all.set(resource, amount));
        all
    }
}

/// `cpu 2, memory 4Gi`, or `nothing`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("nothing");
        }
        for (at, (resource, amount)) in self.iter().enumerate() {
            write!(f, "{}{resource} {}", if at == 0 { "" } else { ", " }, resource.quantity(amount))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(map: Value) -> Resources {
        Resources::decode(&map).unwrap()
    }

    #[test]
    fn arithmetic_goes_by_resource() {
        let (a, b) = (of(json!({"memory": "1Gi", "cpu": 1.5})), of(json!({"cpu": "2", "a.io/gpu": 1})));
        let cases = [
            (a.plus(&b), "cpu 3500m, memory 1Gi, a.io/gpu 1"),
            (a.minus(&b), "memory 1Gi"),
            (a.times(2), "cpu 3, memory 2Gi"),
            (a.times(0), "nothing"),
            (a.at_least(&b), "cpu 2, memory 1Gi, a.io/gpu 1"),
            (a.at_most(&b), "cpu 1500m"),
            (b.limited_by(&a), "cpu 1500m, a.io/gpu 1"),
        ];
        for (result, expected) in cases {
            assert_eq!(result.to_string(), expected);
            assert_eq!(of(result.to_json()), result);
        }
        assert_eq!(a.plus(&b).minus(&b), a);
        assert_eq!(a.dominant_share(&of(json!({"cpu": 6, "memory": "2Gi", "pods": 0}))), 0.5);
    }

    #[test]
    fn an_unlisted_resource_is_no_room_but_no_limit_either() {
        let gpu = of(json!({"cpu": 1, "a.io/gpu": 1}));
        assert_eq!(gpu.exceeding(&of(json!({"cpu": 1}))), Some(&Resource::named("a.io/gpu")));
        assert_eq!(gpu.over_limit(&of(json!({"cpu": 1}))), None);
        assert_eq!(gpu.over_limit(&of(json!({"a.io/gpu": 0}))), Some(&Resource::named("a.io/gpu")));
    }

    #[test]
    fn a_bad_amount_is_named() {
        let error = Resources::decode(&json!({"memory": "1g"})).unwrap_err();
        assert!(error.starts_with("`memory`: \"1g\" is not"), "{error}");
    }
}
