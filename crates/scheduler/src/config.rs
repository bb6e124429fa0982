//! The scheduler's policy, and how a `volcano-scheduler.conf` spells it.

use std::collections::BTreeMap;

use oarlock_core::resources::Resource;
use oarlock_core::time::positive_duration;
use oarlock_core::{FieldPath, Problem, SignedDuration};
use serde::Deserialize;
use serde_json::Value;

use crate::placement::Scores;

/// Where what a queue deserves comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    ByWeight,
    AsStated,
    #[default]
    AsStatedElseByWeight,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    /// Whether `minResources` is checked and reserved.
    pub enqueues: bool,
    pub preempts: bool,
    pub reclaims: bool,
    pub keeps_gangs: bool,
    pub orders_by_priority: bool,
    pub orders_by_share: bool,
    pub spares_system_pods: bool,
    pub heeds_resource_quotas: bool,
    /// With the plugin `sla`: how long a group may wait, unless it says so itself.
    pub waiting_time: Option<Option<SignedDuration>>,
    pub sharing: Sharing,
    pub scores: Scores,
}

const DEFAULT: &str = "{actions: 'enqueue, allocate', tiers: [{plugins: [
    {name: priority}, {name: gang}, {name: conformance}, {name: drf}, {name: nodeorder}, {name: binpack}]}]}";

impl Default for Policy {
    fn default() -> Self {
        Self::parse(DEFAULT).0
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    actions: String,
    tiers: Vec<Tier>,
    configurations: Vec<Value>,
    metrics: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tier {
    #[serde(default)]
    plugins: Vec<Plugin>,
}

#[derive(Deserialize)]
struct Plugin {
    name: String,
    #[serde(default)]
    arguments: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    switches: BTreeMap<String, Value>,
}

/// Hands a plugin's settings out, so that those left over can be refused.
struct Settings<'a> {
    at: FieldPath,
    arguments: BTreeMap<String, Value>,
    switches: BTreeMap<String, Value>,
    problems: &'a mut Vec<Problem>,
}

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Settings<'_> {
    fn read<T>(&mut self, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let value = self.arguments.remove(name)?;
        let parsed = parse(&spelled(&value));
        if parsed.is_none() {
            let field = self.at.key("arguments").key(name);
            self.problems.push(Problem::error(field, format!("is {value}"), format!("write {wanted}")));
        }
        parsed
    }

    fn weight(&mut self, name: &str, usual: u32) -> u32 {
        self.read(name, "a whole number", |text| text.parse().ok()).unwrap_or(usual)
    }

    fn is_on(&mut self, switch: &str) -> bool {
        self.switches.remove(switch).is_none_or(|value| value != false)
    }

    fn refuse_the_rest(self) {
        // Every filter is always on, and any other switch is at its default.
        let arguments = self
            .arguments
            .iter()
            .filter(|(name, value)| !(name.starts_with("predicate.") && is_filter_on(name, value)));
        let arguments = arguments.map(|(name, value)| (self.at.key("arguments").key(name), value));
        let switches = self
            .switches
            .iter()
            .filter(|(name, value)| **value != (*name != "enableHierarchy") || !name.starts_with("enable"));
        for (field, value) in arguments.chain(switches.map(|(name, value)| (self.at.key(name), value))) {
            self.problems.push(Problem::error(
                field,
                format!("is {value}, which Oarlock does not support"),
                "remove it",
            ));
        }
    }
}

fn is_filter_on(name: &str, value: &Value) -> bool {
    let is_niche = ["GPU", "Proportional", "Cache", "DynamicResource"].iter().any(|word| name.contains(word));
    spelled(value) == (!is_niche).to_string()
}

impl Policy {
    /// With an error among the problems, the policy is of no use.
    pub fn parse(yaml: &str) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let file = serde_saphyr::from_str::<File>(yaml.trim_start_matches('\u{feff}')).unwrap_or_else(|error| {
            let hint = "give the text of the key volcano-scheduler.conf, not its ConfigMap";
            problems.push(Problem::error("file", format!("can't be read: {}", error.without_snippet()), hint));
            File { actions: "allocate".into(), ..File::default() }
        });
        let actions: Vec<_> = file.actions.split(',').map(str::trim).filter(|action| !action.is_empty()).collect();
        let known = ["enqueue", "allocate", "backfill", "preempt", "reclaim"];
        for action in actions.iter().filter(|action| !known.contains(action)) {
            let message = format!("has {action:?}, which Oarlock does not support");
            problems.push(Problem::error("actions", message, format!("choose from {}", known.join(", "))));
        }
        if !actions.contains(&"allocate") {
            problems.push(Problem::error("actions", "lacks \"allocate\", so no pod would start", "add it"));
        }
        for (field, is_set) in
            [("configurations", !file.configurations.is_empty()), ("metrics", file.metrics.is_some())]
        {
            problems
                .extend(is_set.then(|| Problem::error(field, "is set, which Oarlock does not support", "remove it")));
        }

        let mut policy = Self {
            enqueues: actions.contains(&"enqueue"),
            preempts: false,
            reclaims: actions.contains(&"reclaim"),
            keeps_gangs: false,
            orders_by_priority: false,
            orders_by_share: false,
            spares_system_pods: false,
            heeds_resource_quotas: false,
            waiting_time: None,
            sharing: Sharing::default(),
            scores: Scores::default(),
        };
        for (tier, Tier { plugins }) in file.tiers.into_iter().enumerate() {
            for (position, Plugin { name, arguments, switches }) in plugins.into_iter().enumerate() {
                let at = FieldPath::from("tiers").index(tier).key("plugins").index(position);
                let mut settings =
                    Settings { at, arguments: arguments.unwrap_or_default(), switches, problems: &mut problems };
                policy.plug_in(&name, &mut settings);
                settings.refuse_the_rest();
            }
        }
        policy.preempts &= actions.contains(&"preempt");
        (policy, problems)
    }

    fn plug_in(&mut self, name: &str, settings: &mut Settings) {
        // These let a plugin choose victims. Oarlock goes by priority, and by what queues deserve.
        let (preempts, reclaims) = (settings.is_on("enablePreemptable"), settings.is_on("enableReclaimable"));
        match name {
            "priority" => (self.orders_by_priority, self.preempts) = (settings.is_on("enableJobOrder"), preempts),
            "gang" => self.keeps_gangs = settings.is_on("enableJobReady"),
            "conformance" => self.spares_system_pods = true,
            "drf" => self.orders_by_share = settings.is_on("enableJobOrder"),
            "proportion" | "capacity" => {
                if self.sharing != Sharing::default() {
                    let message = format!("is {name:?}, but an earlier plugin divides the cluster already");
                    settings.problems.push(Problem::error(settings.at.key("name"), message, "keep one of the two"));
                }
                self.sharing = if name == "capacity" { Sharing::AsStated } else { Sharing::ByWeight };
                self.reclaims &= reclaims;
                settings.is_on("enableHierarchy");
            }
            "resourcequota" => self.heeds_resource_quotas = true,
            "sla" => {
                let parse = |text: &str| positive_duration(text).ok();
                self.waiting_time = Some(settings.read("sla-waiting-time", "a duration, such as 1h", parse));
            }
            "nodeorder" => {
                let mut weight = |name: &str, usual| settings.weight(&format!("{name}.weight"), usual);
                self.scores = Scores {
                    least_requested: weight("leastrequested", 1),
                    most_requested: weight("mostrequested", 0),
                    balanced: weight("balancedresource", 1),
                    node_affinity: weight("nodeaffinity", 2),
                    pod_affinity: weight("podaffinity", 2),
                    taints: weight("tainttoleration", 3),
                    images: weight("imagelocality", 1),
                    spread: weight("podtopologyspread", 2),
                    ..self.scores.clone()
                };
            }
            "binpack" => {
                let listed = settings.read("binpack.resources", "", |text| Some(text.to_owned())).unwrap_or_default();
                let listed = listed.split(',').map(str::trim).filter(|name| !name.is_empty());
                let keys = listed.map(|name| (name, format!("binpack.resources.{name}")));
                let keys = ["cpu", "memory"].map(|name| (name, format!("binpack.{name}"))).into_iter().chain(keys);
                self.scores.packed =
                    keys.map(|(name, key)| (Resource::named(name), settings.weight(&key, 1))).collect();
                self.scores.binpack = settings.weight("binpack.weight", 1);
            }
            "overcommit" => {
                settings.arguments.remove("overcommit-factor");
                let message = "is \"overcommit\", which has no effect: admitting by today's nodes would hide work from autoscalers";
                settings.problems.push(Problem::warning(settings.at.key("name"), message, "give queues a capability"));
            }
            "predicates" | "pdb" => {}
            _ => {
                let message = format!("is {name:?}, a plugin that Oarlock does not have");
                settings.problems.push(Problem::error(settings.at.key("name"), message, "remove it"));
                settings.arguments.clear();
            }
        }
    }
}
