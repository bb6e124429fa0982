//! What Oarlock asks Prometheus, and what it reads from the answers.
//!
//! **Invariant:** no query holds a user's text, and none grows with the number of pods or groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarlock_core::engine::Fetch;
use oarlock_core::names::{digest, is_dns_label};
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Timestamp};
use serde_json::{Value, json};

/// The [`Fetch::source`] that holds Kepler's series.
pub const METERS: &str = "kepler";
/// The one that remembers the groups' own gauges.
pub const TOTALS: &str = "totals";

pub const OLD_METRIC: &str = "kepler_container_joules_total";
const CPU_METRIC: &str = "kepler_pod_cpu_joules_total";
const GPU_METRIC: &str = "kepler_pod_gpu_joules_total";
/// With more namespaces than this, a query takes them all.
const NAMESPACE_LIMIT: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(14);
/// A petajoule. Anything more is no reading, and sums of less can't overflow.
const JOULE_LIMIT: f64 = 1e15;

/// Raw samples from `from` to `to`, of both generations of Kepler.
pub fn samples(old_metric: &str, namespaces: &BTreeSet<&str>, from: Timestamp, to: Timestamp) -> Fetch {
    let mut selector = format!(r#"__name__=~"{old_metric}|{CPU_METRIC}|{GPU_METRIC}""#);
    if namespaces.len() <= NAMESPACE_LIMIT && namespaces.iter().all(|name| is_dns_label(name)) {
        // Each generation lacks the other's label, which the empty choice matches.
        let choices: String = namespaces.iter().flat_map(|name| ["|", name]).collect();
        selector += &format!(r#",container_namespace=~"{choices}",pod_namespace=~"{choices}""#);
    }
    ask(METERS, &format!("{{{selector}}}[{}s]", to.duration_since(from).as_secs() + 1), to)
}

/// The highest value that each series of a gauge has had.
pub fn remembered(gauge: &str, now: Timestamp) -> Fetch {
    ask(TOTALS, &format!("max_over_time({gauge}[1y])"), now)
}

fn ask(source: &'static str, query: &str, at: Timestamp) -> Fetch {
    let form = json!({
        "query": query, "time": format!("{:.3}", at.as_millisecond() as f64 / 1000.0),
        "timeout": format!("{}s", TIMEOUT.as_secs()), "partial_response": "false", "max_source_resolution": "0",
    });
    Fetch { source, question: form, timeout: TIMEOUT }
}

/// The series of a whole answer. A warning can mean that a store did not answer, so it counts as a failure.
pub fn series(answer: &Value) -> Result<&[Value], String> {
    match (answer["data"]["result"].as_array(), items(&answer["warnings"]).first()) {
        _ if answer["status"] == "error" => Err(format!("Prometheus says: {}", text(&answer["error"]))),
        (_, Some(warning)) => Err(format!("the answer may be partial: {}", text(warning))),
        (Some(series), None) if answer["status"] == "success" => Ok(series),
        _ => Err("the answer is not one of Prometheus' query API".to_owned()),
    }
}

/// Of a sample, which is a time and a number in a string.
pub fn value(sample: &Value) -> Option<f64> {
    text(&sample[1]).parse().ok().filter(|value| (0.0..JOULE_LIMIT).contains(value))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reading {
    /// Unix milliseconds.
    pub time: i64,
    /// At one time, the terminated series comes before that of the container that followed it.
    pub is_running: bool,
    pub millijoules: i64,
}

/// One pod's counters by name, each in the order of time.
pub type Counters = BTreeMap<String, Vec<Reading>>;

pub const GPU: &str = "gpu";

#[derive(Debug, Default)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
    /// From Kepler 0.10 on.
    pub by_uid: BTreeMap<String, Counters>,
    /// Before that, a pod has only its name.
    pub by_name: BTreeMap<Key, Counters>,
}

impl Window {
    pub fn read(answer: &Value, from: Timestamp, to: Timestamp) -> Result<Self, String> {
        let mut window = Self { from, to, ..Self::default() };
        for series in series(answer)? {
            let label = |name| text(&series["metric"][name]);
            let (counters, name) = match label("__name__") {
                CPU_METRIC => (window.by_uid.entry(label("pod_id").into()).or_default(), label("zone").to_owned()),
                GPU_METRIC => (window.by_uid.entry(label("pod_id").into()).or_default(), GPU.to_owned()),
                _ if !["dynamic", "idle"].contains(&label("mode")) => continue,
                _ => {
                    let pod = Key::new(label("container_namespace"), label("pod_name"));
                    let name = digest(&[label("container_id"), label("mode")])[..10].to_owned();
                    (window.by_name.entry(pod).or_default(), name)
                }
            };
            let is_running = label("state") != "terminated";
            counters.entry(name).or_default().extend(items(&series["values"]).iter().filter_map(|sample| {
                let (time, joules) = (sample[0].as_f64()?, value(sample)?);
                Some(Reading {
                    time: (time * 1e3).round() as i64,
                    is_running,
                    millijoules: (joules * 1e3).round() as i64,
                })
            }));
        }
        for zones in window.by_uid.values_mut() {
            // `package` contains `core` and `uncore`, and `psys` the whole platform.
            let has_package = zones.keys().any(|zone| zone.starts_with("package"));
            let counted: &[_] = if has_package { &["package", "dram", GPU] } else { &["psys", GPU] };
            zones.retain(|zone, _| counted.iter().any(|start| zone.starts_with(start)));
        }
        for counters in window.by_uid.values_mut().chain(window.by_name.values_mut()) {
            counters.retain(|_, readings| !readings.is_empty());
            counters.values_mut().for_each(|readings| readings.sort_unstable());
        }
        Ok(window)
    }
}
