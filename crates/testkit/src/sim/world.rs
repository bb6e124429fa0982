//! The event loop: carries calls between the replicas and the server, and checks each step.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use oarlock_runtime::{Call, CallId, Command, Failure, Query, Reply};
use serde_json::{Value, json};

use super::replica::{RENEW_DEADLINE, Replica};
use super::server::selects;
use super::weather::{Mishap, Weather, between};
use super::{Author, Change, Scenario, Server, Verdict, Violation};
use crate::Fault;

const TICK: Duration = Duration::from_secs(1);
/// After the last fault. Longer than every back-off and timeout put together.
const TIME_TO_SETTLE: Duration = Duration::from_mins(10);
/// More steps than this in one tick mean that something spins.
const STEPS_IN_A_TICK: u32 = 20_000;

/// Who waits for the reply to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Caller {
    replica: usize,
    life: u64,
    is_elector: bool,
    id: CallId,
}

enum Happening {
    Tick,
    Mishap(Mishap),
    Start(usize),
    Arrival { caller: Caller, call: Box<Call>, sent: Duration, fault: Option<Fault> },
    Reply(Caller, Reply),
    WatchEvent(Caller, Arc<Value>),
}

struct Stream {
    caller: Caller,
    query: Query,
    ends: Duration,
    /// Events keep their order, so one that lags holds back those after it.
    last_delivery: Duration,
    has_hung: bool,
}

struct World<S> {
    scenario: S,
    rng: Rng,
    weather: Weather,
    server: Server,
    replicas: [Option<Replica>; 2],
    streams: Vec<Stream>,
    agenda: BTreeMap<(Duration, u64), Happening>,
    sequence: u64,
    /// How much of the server's log has been checked and sent to the watches.
    published: usize,
    steps: u32,
    /// When everything was planned again, to see that it changes nothing.
    replanned_at: Option<Duration>,
    last_change: Duration,
    is_done: bool,
    digest: DefaultHasher,
    trace: bool,
}

pub fn run<S: Scenario>(seed: u64, trace: bool) -> Result<u64, Violation> {
    let mut rng = Rng::with_seed(seed);
    let weather = Weather::draw(&mut rng);
    let mut world = World {
        scenario: S::new(&mut rng, !weather.is_fair()),
        rng,
        weather,
        server: Server::default(),
        replicas: [None, None],
        streams: Vec::new(),
        agenda: BTreeMap::new(),
        sequence: 0,
        published: 0,
        steps: 0,
        replanned_at: None,
        last_change: Duration::ZERO,
        is_done: false,
        digest: DefaultHasher::new(),
        trace,
    };
    world.say(|world| format!("{:#?}", world.weather));
    for (at, mishap) in world.weather.mishaps.clone() {
        world.schedule(at, Happening::Mishap(mishap));
    }
    for happening in [Happening::Start(0), Happening::Start(1), Happening::Tick] {
        world.soon(happening);
    }
    while !world.is_done {
        world.step().map_err(|what| Violation { seed, at: world.server.elapsed, what })?;
    }
    Ok(world.digest.finish())
}

impl<S: Scenario> World<S> {
    fn say(&self, line: impl FnOnce(&Self) -> String) {
        if self.trace {
            println!("{:>9.3} {}", self.server.elapsed.as_secs_f64(), line(self));
        }
    }

    fn schedule(&mut self, at: Duration, happening: Happening) {
        self.sequence += 1;
        self.agenda.insert((at, self.sequence), happening);
    }

    fn after_latency(&mut self) -> Duration {
        self.server.elapsed + between(&mut self.rng, 1..40)
    }

    fn soon(&mut self, happening: Happening) {
        let at = self.after_latency();
        self.schedule(at, happening);
    }

    fn step(&mut self) -> Verdict {
        self.steps += 1;
        if self.steps > STEPS_IN_A_TICK {
            return Err("the operator spins".into());
        }
        let wake = |(index, replica): (usize, &Option<Replica>)| {
            replica.as_ref().map(|replica| (replica.wake_at.max(replica.frozen_until), index))
        };
        let timer = self.replicas.iter().enumerate().filter_map(wake).min();
        let next = self.agenda.first_entry().expect("a tick is always due");
        if let Some((at, replica)) = timer.filter(|(at, _)| *at < next.key().0) {
            self.server.elapsed = self.server.elapsed.max(at);
            return self.advance(replica);
        }
        let ((at, _), happening) = next.remove_entry();
        self.server.elapsed = at;
        match happening {
            Happening::Tick => self.tick()?,
            Happening::Mishap(mishap) => self.befall(mishap),
            Happening::Start(index) => {
                self.say(|_| format!("replica {index} starts"));
                self.sequence += 1;
                self.replicas[index] =
                    Some(Replica::start(self.sequence, self.scenario.controllers(), at, &mut self.rng));
            }
            Happening::Arrival { caller, call, sent, fault } => self.arrive(caller, *call, sent, fault)?,
            Happening::Reply(caller, _) | Happening::WatchEvent(caller, _) => self.deliver(caller, happening),
        }
        self.publish()
    }

    fn replica(&mut self, caller: Caller) -> Option<&mut Replica> {
        self.replicas[caller.replica].as_mut().filter(|replica| replica.life == caller.life)
    }

    fn deliver(&mut self, caller: Caller, message: Happening) {
        let (elapsed, wall) = (self.server.elapsed, self.server.now());
        let Some(replica) = self.replica(caller) else { return };
        let (now, thaw) = (replica.now(elapsed, wall), replica.frozen_until);
        replica.wake_at = elapsed;
        match message {
            // Just after it wakes, so that it first acts on what it knew before.
            message if elapsed <= thaw => self.schedule(thaw + Duration::from_micros(1), message),
            Happening::Reply(_, reply) if caller.is_elector => replica.elector.on_reply(caller.id, reply, now),
            Happening::Reply(_, reply) => replica.machine.on_reply(caller.id, reply, now),
            Happening::WatchEvent(_, event) => replica.machine.on_watch_event(caller.id, &event, now),
            _ => unreachable!("nothing else is addressed to a caller"),
        }
    }

    fn advance(&mut self, index: usize) -> Verdict {
        let elapsed = self.server.elapsed;
        let Some(replica) = &mut self.replicas[index] else { return Ok(()) };
        let Some([elector, machine]) = replica.advance(replica.now(elapsed, self.server.now())) else {
            self.end(index);
            return Ok(());
        };
        let (life, may_write) = (replica.life, elapsed < replica.may_write_until);
        let commands = elector
            .into_iter()
            .map(|command| (true, command))
            .chain(machine.into_iter().map(|command| (false, command)));
        for (is_elector, command) in commands {
            let caller = |id| Caller { replica: index, life, is_elector, id };
            match command {
                Command::Cancel(id) => self.streams.retain(|stream| stream.caller != caller(id)),
                Command::Send { call, .. } if call.is_write() && !is_elector && !may_write => {
                    return Err(format!("replica {index} starts a write past its deadline"));
                }
                Command::Send { id, call, .. } => self.send(caller(id), call),
            }
        }
        Ok(())
    }

    fn end(&mut self, index: usize) {
        self.say(|_| format!("replica {index} ends"));
        self.replicas[index] = None;
        self.streams.retain(|stream| stream.caller.replica != index);
        let at = self.server.elapsed + between(&mut self.rng, 100..10_000);
        self.schedule(at, Happening::Start(index));
    }

    fn leader(&self) -> Option<usize> {
        self.replicas
            .iter()
            .position(|replica| replica.as_ref().is_some_and(|replica| replica.is_leading(self.server.elapsed)))
    }

    fn befall(&mut self, mishap: Mishap) {
        let (index, elapsed) = (self.leader().unwrap_or(0), self.server.elapsed);
        self.say(|_| format!("replica {index}: {mishap:?}"));
        let Some(replica) = &mut self.replicas[index] else { return };
        match mishap {
            Mishap::Kill => self.end(index),
            Mishap::KillAfterWrites(writes) => replica.writes_until_killed = Some(writes),
            Mishap::Terminate => replica.terminate(elapsed),
            Mishap::Freeze(length) => replica.frozen_until = replica.frozen_until.max(elapsed + length),
        }
    }

    fn send(&mut self, caller: Caller, call: Call) {
        let sent = self.server.elapsed;
        let applies = |fault| match fault {
            Fault::CommitThenTimeout | Fault::CommitThenCut => call.is_write(),
            Fault::LagWatch(_) | Fault::HangWatch | Fault::Gone => false,
            _ => true,
        };
        let spell = self.weather.hit(sent, caller.replica, caller.is_elector, &mut self.rng, applies);
        let (fault, until) = (spell.map(|spell| spell.fault), spell.map_or(sent, |spell| spell.during.end));
        let failure = match fault {
            Some(Fault::BlackHole) => {
                let Call::Watch { query, .. } = call else { return };
                let lost = Stream { caller, query, ends: Duration::MAX, last_delivery: sent, has_hung: true };
                return self.streams.push(lost);
            }
            Some(Fault::ServerError) => Failure::status(500, "InternalError", "injected"),
            Some(Fault::Cut) => Failure::NoAnswer("cut".into()),
            Some(Fault::TooManyRequests { retry_after_seconds }) => {
                let retry_after = Duration::from_secs(retry_after_seconds.into());
                Failure::Status { code: 429, reason: String::new(), message: "injected".into(), retry_after }
            }
            _ => {
                let held = match fault {
                    Some(Fault::Delay(delay)) => delay,
                    Some(Fault::Stall) => until - sent,
                    _ => Duration::ZERO,
                };
                let at = self.after_latency() + held;
                return self.schedule(at, Happening::Arrival { caller, call: Box::new(call), sent, fault });
            }
        };
        self.soon(Happening::Reply(caller, Err(failure)));
    }

    fn arrive(&mut self, caller: Caller, call: Call, sent: Duration, fault: Option<Fault>) -> Verdict {
        if let Call::Watch { query, from, lasts } = call {
            self.open(caller, query, from, lasts);
            return Ok(());
        }
        let is_write = call.is_write();
        let is_late = matches!(fault, Some(Fault::Delay(_) | Fault::Stall));
        let reply = match call {
            Call::Fetch(fetch) => self.scenario.fetch(&fetch, &self.server, &mut self.rng).map_err(Failure::NoAnswer),
            call => self.server.answer(call, Author::Operator { is_late }),
        };
        if let (true, Ok(written), Some(replica)) = (is_write, &reply, self.replica(caller)) {
            if caller.is_elector && written["spec"]["holderIdentity"] != "" {
                replica.may_write_until = sent + RENEW_DEADLINE;
                let other = self.replicas[1 - caller.replica].as_ref();
                if other.is_some_and(|other| other.is_leading(self.server.elapsed)) {
                    return Err("the Lease was taken from a replica that still leads".into());
                }
            } else if let (false, Some(left)) = (caller.is_elector, &mut replica.writes_until_killed) {
                *left -= 1;
                if *left == 0 {
                    self.end(caller.replica);
                }
            }
        }
        let reply = match fault {
            Some(Fault::CommitThenTimeout) => Err(Failure::status(504, "Timeout", "injected")),
            Some(Fault::CommitThenCut) => Err(Failure::NoAnswer("cut".into())),
            _ => reply,
        };
        self.soon(Happening::Reply(caller, reply));
        Ok(())
    }

    fn open(&mut self, caller: Caller, query: Query, from: u64, lasts: Duration) {
        let now = self.server.elapsed;
        let mut stream = Stream { caller, query, ends: now + lasts, last_delivery: now, has_hung: false };
        if from < self.server.compacted {
            return self.soon(gone(caller));
        }
        for position in self.server.log.partition_point(|change| change.version <= from)..self.published {
            self.forward(&mut stream, &self.server.log[position].clone());
        }
        self.streams.push(stream);
    }

    fn forward(&mut self, stream: &mut Stream, change: &Change) {
        let seen = |object: &Option<Arc<Value>>| {
            object.clone().filter(|object| selects(&stream.query, &change.target, object))
        };
        let (event_type, object) = match (seen(&change.old), seen(&change.new)) {
            _ if stream.has_hung => return,
            (None, None) => return,
            (None, Some(new)) => ("ADDED", new),
            (Some(_), Some(new)) => ("MODIFIED", new),
            (Some(old), None) => ("DELETED", old),
        };
        let mut event = json!({"type": event_type});
        event["object"] = Value::clone(&object);
        event["object"]["metadata"]["resourceVersion"] = change.version.to_string().into();

        let (now, mut at) = (self.server.elapsed, self.after_latency());
        let applies = |fault| {
            matches!(
                fault,
                Fault::LagWatch(_) | Fault::HangWatch | Fault::Stall | Fault::BlackHole | Fault::Gone | Fault::Cut
            )
        };
        let spell = self.weather.hit(now, stream.caller.replica, false, &mut self.rng, applies);
        let mut message = Happening::WatchEvent(stream.caller, Arc::new(event));
        match spell.map(|spell| (spell.fault, spell.during.end)) {
            None => {}
            Some((Fault::LagWatch(lag), _)) => at += lag,
            Some((Fault::Stall, until)) => at = at.max(until),
            Some((Fault::Gone, _)) => {
                self.server.compact();
                (stream.has_hung, message) = (true, gone(stream.caller));
            }
            Some((Fault::Cut, _)) => {
                (stream.has_hung, message) =
                    (true, Happening::Reply(stream.caller, Err(Failure::NoAnswer("cut".into()))));
                stream.ends = now;
            }
            Some(_) => return (stream.has_hung, stream.ends) = (true, stream.ends + Duration::from_secs(30)),
        }
        stream.last_delivery = stream.last_delivery.max(at);
        self.schedule(stream.last_delivery, message);
    }

    fn publish(&mut self) -> Verdict {
        while let Some(change) = self.server.log.get(self.published).cloned() {
            self.published += 1;
            self.say(|_| describe(&change));
            (self.server.elapsed, &change.target, change.version).hash(&mut self.digest);
            if self.replanned_at.is_some() {
                return Err(format!("planning a settled cluster again changed {}", change.target));
            }
            self.last_change = self.server.elapsed;
            self.scenario.check(&change, &self.server)?;
            let mut streams = std::mem::take(&mut self.streams);
            streams
                .iter_mut()
                .filter(|stream| stream.query.kind == change.target.kind)
                .for_each(|stream| self.forward(stream, &change));
            self.streams = streams;
        }
        Ok(())
    }

    fn tick(&mut self) -> Verdict {
        let now = self.server.elapsed;
        self.steps = 0;
        self.schedule(now + TICK, Happening::Tick);
        for stream in self
            .streams
            .extract_if(.., |stream| stream.ends <= now)
            .filter(|stream| !stream.has_hung)
            .collect::<Vec<_>>()
        {
            self.schedule(stream.last_delivery.max(now), Happening::Reply(stream.caller, Ok(Value::Null)));
        }
        if self.replanned_at.is_some() {
            self.is_done = true;
            return Ok(());
        }
        self.server.collect_garbage();
        self.scenario.act(&mut self.server, &mut self.rng);
        self.publish()?;
        if now <= self.weather.clears_at() {
            return Ok(());
        }
        match self.at_rest() {
            Err(pending) if now > self.weather.clears_at() + TIME_TO_SETTLE => Err(format!("never settled: {pending}")),
            Err(_) => Ok(()),
            Ok(leader) => {
                self.say(|_| "settled; planning everything again".into());
                self.replanned_at = Some(now);
                let leader = self.replicas[leader].as_mut().expect("it leads");
                leader.machine.wake_all();
                leader.wake_at = now;
                Ok(())
            }
        }
    }

    /// The leader, if nothing is left to happen.
    fn at_rest(&self) -> Result<usize, String> {
        self.scenario.settled(&self.server)?;
        let leader = self.leader().ok_or("nobody leads")?;
        let is_on_its_way = |happening: &Happening| match happening {
            Happening::Arrival { caller, call, .. } => {
                call.is_write() && !caller.is_elector || matches!(**call, Call::Watch { .. })
            }
            Happening::Reply(caller, reply) => reply.is_err() && !caller.is_elector,
            other => matches!(other, Happening::WatchEvent(..)),
        };
        let is_idle = self.replicas[leader].as_ref().is_some_and(|leader| leader.machine.is_idle());
        if self.last_change + TICK > self.server.elapsed || !is_idle || self.agenda.values().any(is_on_its_way) {
            return Err("the operator is still at work".into());
        }
        if self.streams.iter().any(|stream| stream.has_hung && stream.caller.replica == leader) {
            return Err("a watch hangs".into());
        }
        Ok(leader)
    }
}

fn gone(caller: Caller) -> Happening {
    Happening::WatchEvent(caller, Arc::new(json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}})))
}

fn describe(Change { target, version, old, new, author }: &Change) -> String {
    let what = match (old, new) {
        (_, None) => "deleted".to_owned(),
        (None, Some(new)) => format!("created {}", new["metadata"]),
        (Some(old), Some(new)) => {
            let parts = ["spec", "status"].into_iter().filter(|part| old[part] != new[part]);
            let deleting = new["metadata"]["deletionTimestamp"].is_string().then(|| "terminating".to_owned());
            let shown =
                parts.map(|part| format!("{part}: {}", oarlock_core::names::clip(&new[part].to_string(), 1500)));
            deleting.into_iter().chain(shown).collect::<Vec<_>>().join(" ")
        }
    };
    format!("v{version} {author:?}: {target} {what}")
}
