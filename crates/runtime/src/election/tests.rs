use jiff::{SignedDuration, Timestamp};
use oarlock_core::Verb;

use super::*;

/// An elector with the timings 30 s, 20 s and 2 s, and the test as its server.
struct Rig {
    elector: Elector,
    now: Now,
    /// Oldest first. A write carries its Lease.
    calls: Vec<(CallId, Option<Value>)>,
}

impl Rig {
    fn new() -> Self {
        let [lease_duration, renew_deadline, retry_period] = [30, 20, 2].map(Duration::from_secs);
        let lease = Key::new("ops", "oarlock");
        let election = Election { lease, identity: "me".into(), lease_duration, renew_deadline, retry_period };
        let now = Now { mono: Instant::default(), wall: Timestamp::UNIX_EPOCH };
        let mut rig = Self { elector: Elector::new(election, 1), now, calls: Vec::new() };
        rig.at(0);
        rig
    }

    fn leading() -> (Self, Value) {
        let mut rig = Self::new();
        rig.answer(Err(Failure::status(404, "NotFound", "")));
        let lease = rig.commit();
        (rig, lease)
    }

    fn at(&mut self, second: u64) {
        let mono = Instant(Duration::from_secs(second));
        self.now = Now { mono, wall: Timestamp::UNIX_EPOCH + SignedDuration::try_from(mono.0).unwrap() };
        self.collect();
    }

    fn collect(&mut self) {
        for command in self.elector.advance(self.now) {
            match command {
                Command::Cancel(id) => self.calls.retain(|(open, _)| *open != id),
                Command::Send { id, call: Call::Replace(Manifest { body, .. }), .. }
                | Command::Send { id, call: Call::Request(Request { verb: Verb::Create(body), .. }), .. } => {
                    self.calls.push((id, Some(body)));
                }
                Command::Send { id, .. } => self.calls.push((id, None)),
            }
        }
    }

    fn answer_call(&mut self, position: usize, reply: Reply) {
        let (id, _) = self.calls.remove(position);
        self.elector.on_reply(id, reply, self.now);
        self.collect();
    }

    /// Answers the newest call.
    fn answer(&mut self, reply: Reply) {
        self.answer_call(self.calls.len() - 1, reply);
    }

    /// Accepts the newest call, which must be a write.
    #[track_caller]
    fn commit(&mut self) -> Value {
        let lease = self.calls.last().unwrap().1.clone().expect("the newest call is a read");
        self.answer(Ok(lease.clone()));
        lease
    }

    fn is_writing(&self) -> bool {
        self.calls.iter().any(|(_, body)| body.is_some())
    }

    fn role_at(&self, second: u64) -> Role {
        self.elector.authority().role(Instant(Duration::from_secs(second)))
    }
}

fn held_by(holder: &str, seconds: u64) -> Value {
    // Timestamps from another age: they must not be compared with a clock.
    let time = "1999-01-01T00:00:00.000000Z";
    json!({
        "metadata": {"namespace": "ops", "name": "oarlock", "resourceVersion": "7"},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "acquireTime": time, "renewTime": time,
                 "leaseTransitions": 4},
    })
}

#[test]
fn a_new_lease_is_written_as_client_go_writes_it() {
    let (mut rig, lease) = Rig::leading();
    let time = "1970-01-01T00:00:00.000000Z";
    let spec = json!({"holderIdentity": "me", "leaseDurationSeconds": 30, "acquireTime": time, "renewTime": time,
                      "leaseTransitions": 0});
    assert_eq!(lease["spec"], spec);
    rig.at(2);
    let renewed = rig.commit();
    assert_eq!(renewed["spec"]["renewTime"], "1970-01-01T00:00:02.000000Z");
    assert_eq!((&renewed["spec"]["acquireTime"], &renewed["spec"]["leaseTransitions"]), (&json!(time), &json!(0)));
}

#[test]
fn a_slow_reply_buys_no_time() {
    let (mut rig, _) = Rig::leading();
    rig.at(2);
    let renewal = rig.calls[0].1.clone().unwrap();
    rig.at(11);
    rig.answer_call(0, Ok(renewal));
    assert_eq!([rig.role_at(21), rig.role_at(22)], [Role::Leading, Role::Paused]);
    assert_eq!(rig.elector.authority().recovered, Instant::default());
}

#[test]
fn another_holder_keeps_the_lease_for_its_own_duration_from_when_it_was_first_seen() {
    let mut rig = Rig::new();
    for (second, takes) in [(0, false), (44, false), (45, true)] {
        rig.at(second);
        rig.answer(Ok(held_by("other", 45)));
        assert_eq!(rig.is_writing(), takes, "at {second} s");
    }
    let lease = rig.commit();
    assert_eq!((&lease["spec"]["leaseTransitions"], &lease["metadata"]["resourceVersion"]), (&json!(5), &json!("7")));
    assert_eq!(rig.role_at(45), Role::Leading);
}

#[test]
fn a_lease_that_vanishes_under_another_holder_is_waited_out() {
    let mut rig = Rig::new();
    rig.answer(Ok(held_by("other", 15)));
    for (second, creates) in [(10, false), (24, false), (25, true)] {
        rig.at(second);
        rig.answer(Err(Failure::status(404, "NotFound", "")));
        assert_eq!(rig.is_writing(), creates, "at {second} s");
    }
}

#[test]
fn after_an_outage_the_term_continues_unless_another_has_led() {
    for (found, role, term) in
        [("me", Role::Leading, Some(1)), ("", Role::Leading, Some(2)), ("other", Role::Standby, None)]
    {
        let (mut rig, ours) = Rig::leading();
        (1..=300).for_each(|second| rig.at(second));
        assert_eq!(rig.role_at(300), Role::Paused);
        assert!(rig.calls.len() <= 5 && !rig.is_writing());
        rig.answer(Ok(if found == "me" { ours } else { held_by(found, 30) }));
        assert_ne!(rig.role_at(300), Role::Leading, "a read alone gives no right to write");
        if rig.is_writing() {
            rig.commit();
            assert_eq!(rig.elector.authority().recovered, rig.now.mono);
        }
        assert_eq!((rig.role_at(300), rig.elector.authority().term), (role, term), "{found:?}");
    }
}

#[test]
fn quick_reads_do_not_starve_a_slow_renewal() {
    let (mut rig, lease) = Rig::leading();
    rig.at(2);
    let renewal = rig.calls[0].1.clone().unwrap();
    for second in [4, 6] {
        rig.at(second);
        rig.answer(Ok(lease.clone()));
    }
    rig.answer_call(0, Ok(renewal));
    assert_eq!(rig.role_at(21), Role::Leading);
}

#[test]
fn resigning_empties_the_holder_and_frees_a_standby_at_once() {
    let (mut leader, _) = Rig::leading();
    leader.elector.resign(leader.now);
    leader.collect();
    assert_eq!((leader.role_at(0), leader.elector.has_resigned()), (Role::Standby, false));
    let released = leader.commit();
    assert!(leader.elector.has_resigned());
    assert_eq!(
        (&released["spec"]["holderIdentity"], &released["spec"]["leaseDurationSeconds"]),
        (&json!(""), &json!(1))
    );

    let mut standby = Rig::new();
    standby.answer(Ok(released));
    assert!(standby.is_writing());
}

#[test]
fn retry_after_is_honoured() {
    let mut rig = Rig::new();
    let retry_after = Duration::from_secs(8);
    rig.answer(Err(Failure::Status { code: 429, reason: String::new(), message: String::new(), retry_after }));
    rig.at(7);
    assert!(rig.calls.is_empty());
    rig.at(12);
    assert_eq!(rig.calls.len(), 1);
}
