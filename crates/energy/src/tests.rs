//! The engines against a Prometheus in memory, on a virtual clock.

mod carbon;
mod groups;
mod property;
mod workloads;

use std::cell::RefCell;
use std::rc::Rc;

use oarlock_core::fixture::EngineFixture;
use oarlock_core::object::text;
use oarlock_core::{Key, Kind, Ref, Timestamp, kind};
use serde_json::{Value, json};

use crate::group;
use crate::meter::{Meter, Options};
use crate::prometheus::{METERS, TOTALS};

const START: i64 = 1_800_000_000;

fn at(seconds: f64) -> Timestamp {
    Timestamp::from_millisecond(START * 1000 + (seconds * 1000.0).round() as i64).unwrap()
}

fn named(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new(if kind.is_namespaced() { "ns" } else { "" }, name) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kepler {
    Old,
    New,
}

#[derive(Default)]
struct Services {
    /// Labels, time and value.
    samples: Vec<(Value, f64, String)>,
    remembered: Vec<Value>,
    /// Given in place of the samples.
    fault: Option<Result<Value, String>>,
    carbon: Value,
    queries: Vec<String>,
}

impl Services {
    fn answer(&mut self, source: &str, question: &Value) -> Result<Value, String> {
        if ![METERS, TOTALS].contains(&source) {
            return Ok(self.carbon.clone());
        }
        let query = text(&question["query"]);
        self.queries.push(query.to_owned());
        let result = if source == TOTALS {
            self.remembered.iter().filter(|series| query.contains(text(&series["gauge"]))).cloned().collect()
        } else {
            let to = text(&question["time"]).parse::<f64>().unwrap() - START as f64;
            let range: f64 = query.rsplit('[').next().unwrap().trim_end_matches("s]").parse().unwrap();
            let within = self.samples.iter().filter(|(_, time, _)| (to - range..=to).contains(time));
            Value::from_iter(
                within.map(|(labels, time, value)| json!({"metric": labels, "values": [[START as f64 + time, value]]})),
            )
        };
        self.fault.clone().unwrap_or(Ok(json!({"status": "success", "data": {"result": result}})))
    }
}

struct Site {
    meter: EngineFixture<Meter>,
    services: Rc<RefCell<Services>>,
    options: Options,
    kepler: Kepler,
}

impl Site {
    fn new(kepler: Kepler, options: Options) -> Self {
        let (mut meter, services) =
            (EngineFixture::new(Meter::new(options.clone()), at(0.0)), Rc::<RefCell<Services>>::default());
        let shared = services.clone();
        meter.fetch = Box::new(move |fetch| shared.borrow_mut().answer(fetch.source, &fetch.question));
        Self { meter, services, options, kepler }
    }

    /// With the group `g`, which has the label `a`.
    fn with_group(kepler: Kepler) -> Self {
        let mut site = Self::new(kepler, Options::default());
        site.add(group::KIND, "g", &json!({"spec": {"labels": ["a"]}}));
        site
    }

    fn add(&mut self, kind: &'static Kind, name: &str, body: &Value) {
        let target = named(kind, name);
        let metadata = json!({"namespace": &*target.key.namespace, "name": name, "uid": name, "creationTimestamp": self.meter.now});
        self.meter.objects.store(target.clone(), json!({"metadata": metadata}));
        self.meter.objects.patch(&target, body);
    }

    /// A pod's uid is its name, and then anything after a `#`.
    fn pod(&mut self, uid: &str, label: &str) {
        let name = uid.split('#').next().unwrap();
        self.add(kind::POD, name, &json!({"metadata": {"uid": uid, "labels": {"susql.label/1": label}}}));
    }

    fn delete(&mut self, pod: &str) {
        self.meter.objects.remove(&named(kind::POD, pod));
    }

    fn scrape_as(&self, uid: &str, more: &Value, samples: &[(f64, f64)]) {
        let name = uid.split('#').next();
        let mut labels = match self.kepler {
            Kepler::Old => {
                json!({"__name__": "kepler_container_joules_total", "container_id": uid, "pod_name": name, "container_namespace": "ns", "mode": "dynamic"})
            }
            Kepler::New => {
                json!({"__name__": "kepler_pod_cpu_joules_total", "pod_id": uid, "zone": "package", "state": "running"})
            }
        };
        oarlock_core::patch::apply(&mut labels, more);
        let samples = samples.iter().map(|(time, value)| (labels.clone(), *time, value.to_string()));
        self.services.borrow_mut().samples.extend(samples);
    }

    /// One value every 30 s, from `first`.
    fn scrape(&self, uid: &str, first: f64, values: &[f64]) {
        let samples: Vec<_> =
            values.iter().enumerate().map(|(index, value)| (first + 30.0 * index as f64, *value)).collect();
        self.scrape_as(uid, &json!({}), &samples);
    }

    fn until(&mut self, seconds: f64) {
        self.meter.run_until(at(seconds));
    }

    /// No operator runs until then.
    fn down_until(&mut self, seconds: f64) {
        self.meter.now = at(seconds);
        self.meter.replace(Meter::new(self.options.clone()));
    }

    fn status(&self, group: &str) -> &Value {
        &self.meter.objects.get(&named(group::KIND, group)).unwrap()["status"]
    }

    fn joules(&self) -> Option<f64> {
        self.status("g")["totalEnergy"].as_str().map(|text| text.parse().unwrap())
    }

    fn says(&self, group: &str) -> String {
        let condition = &self.status(group)["conditions"][0];
        format!("{}: {}", text(&condition["reason"]), text(&condition["message"]))
    }
}
