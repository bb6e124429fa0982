//! What the scheduler reads of disruption budgets and quotas.

use oarlock_core::matching::LabelSelector;
use oarlock_core::resources::{Resource, Resources};
use oarlock_core::{Kind, Record};
use serde_json::Value;

#[derive(Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub pods: LabelSelector,
    pub allowed: u64,
}

impl Record for DisruptionBudget {
    const KIND: &'static Kind = &Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

    fn decode(budget: &Value) -> Result<Self, String> {
        Ok(Self {
            pods: LabelSelector::decode(&budget["spec"]["selector"]),
            allowed: budget["status"]["disruptionsAllowed"].as_u64().unwrap_or(0),
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ResourceQuota {
    /// A limit, under the names that pods request by.
    pub left: Resources,
}

impl Record for ResourceQuota {
    const KIND: &'static Kind = &Kind::new("v1", "ResourceQuota", "resourcequotas");

    fn decode(quota: &Value) -> Result<Self, String> {
        let (hard, used) = (Resources::decode(&quota["status"]["hard"])?, Resources::decode(&quota["status"]["used"])?);
        let left = hard.iter().map(|(counted, most)| {
            let resource = Resource::named(counted.name().trim_start_matches("requests.").trim_start_matches("count/"));
            let amount = resource.amount(counted.quantity(most.saturating_sub(used.get(counted))));
            (resource, amount)
        });
        Ok(Self { left: left.collect() })
    }
}
