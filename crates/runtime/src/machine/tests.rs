//! What the simulation can't stage: controllers that panic. The subjects are ConfigMaps.

use oarlock_core::cache::Stored;
use oarlock_core::engine::{Engine, Orders, Settled, Turn};
use oarlock_core::object::{ConfigMap, text};
use oarlock_core::{Meta, Object, Plan, Planner, Request, Timestamp, Verb, View, kind};
use serde_json::json;

use super::*;
use crate::api::Call;

struct Deleter;

impl Planner for Deleter {
    type Subject = ConfigMap;
    const EVENT_SOURCE: &'static str = "test";

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn plan(&self, subject: &Object<ConfigMap>, _: &View) -> Plan {
        assert!(&*subject.meta.key.name != "bad", "a slip");
        Plan { stages: vec![vec![Request::delete(kind::CONFIG_MAP, &subject.meta)]], ..Plan::default() }
    }
}

/// Deletes what it has seen, and panics until the tenth second.
#[derive(Default)]
struct Sweeper(Vec<Meta>);

impl Engine for Sweeper {
    const NAME: &'static str = "Sweeper";
    const EVENT_SOURCE: &'static str = "test";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<ConfigMap>()]
    }

    fn observe(&mut self, _: &Ref, object: Option<&std::sync::Arc<dyn Stored>>) {
        self.0.extend(object.map(|object| object.meta().clone()));
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        let requests = self.0.drain(..).zip(0..).map(|(meta, n)| (Ticket(n), Request::delete(kind::CONFIG_MAP, &meta)));
        let orders = Orders { requests: requests.collect(), ..Orders::default() };
        assert!(turn.view.now.as_second() >= 10, "a slip");
        orders
    }

    fn settle(&mut self, _: Ticket, _: Settled, _: Timestamp) {}
}

fn at(second: u64) -> Now {
    let elapsed = Duration::from_secs(second);
    Now { mono: Instant(elapsed), wall: Timestamp::UNIX_EPOCH + elapsed }
}

fn leading(controller: Controller) -> Machine {
    let mut machine = Machine::new(vec![controller], Config::default(), 0, [0; 32]);
    machine.set_authority(&Authority::SOLE, at(0));
    machine
}

/// Answers lists with two ConfigMaps, and returns the writes.
fn writes(machine: &mut Machine, now: Now) -> Vec<String> {
    let map = |name| json!({"metadata": {"namespace": "ns", "name": name, "uid": name, "resourceVersion": "1"}});
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": [map("bad"), map("good")]});
    let mut writes = Vec::new();
    for _ in 0..3 {
        for command in machine.advance(now) {
            let Command::Send { id, call, .. } = command else { continue };
            match call {
                Call::List { .. } => machine.on_reply(id, Ok(list.clone()), now),
                Call::Request(Request { verb: Verb::Create(event), .. }) => {
                    writes.push(format!("{}: {}", text(&event["involvedObject"]["name"]), text(&event["message"])));
                }
                Call::Request(request) => writes.push(request.to_string()),
                _ => {}
            }
        }
    }
    writes
}

#[test]
fn a_planners_panic_is_reported_on_its_object_and_stops_nothing_else() {
    let mut machine = leading(Controller::new(Deleter));
    let expected = ["delete ConfigMap ns/good", "bad: Oarlock has hit a bug; please report it: a slip"];
    assert_eq!(writes(&mut machine, at(0)), expected);
    assert!(machine.readiness(at(0)).is_ready());
}

#[test]
fn an_engine_that_panics_is_named_and_built_anew_from_the_cache() {
    let mut machine = leading(Controller::engine(Sweeper::default));
    assert_eq!(writes(&mut machine, at(0)), [""; 0]);
    assert!(machine.readiness(at(0)).to_string().contains("Sweeper: Oarlock has hit a bug"));
    assert_eq!(writes(&mut machine, at(10)), ["delete ConfigMap ns/bad", "delete ConfigMap ns/good"]);
    assert!(machine.readiness(at(10)).is_ready());
}
