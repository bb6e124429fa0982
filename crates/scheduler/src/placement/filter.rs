//! The filters that look at one node alone, and what any filter can hold against a node.

use std::sync::LazyLock;

use oarlock_core::Object;
use oarlock_core::pod::{HostPort, NodeRules, Pod, Shape, Taint};
use oarlock_core::resources::Resource;

use super::NodeState;

/// Why one node will not do. It borrows its details, since most are dropped at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle<'a> {
    Cordoned,
    Taint(&'a Taint),
    NodeAffinity,
    VolumeOutOfReach { claim: &'a str },
    NoVolume { claim: &'a str },
    AttachLimit { driver: &'a str },
    DiskInUse { disk: &'a str },
    HostPort(&'a HostPort),
    Lacks(&'a Resource),
    MissingLabel { topology_key: &'a str },
    Skew { topology_key: &'a str },
    PodAffinity { topology_key: &'a str },
    PodAntiAffinity { topology_key: &'a str },
    OthersAntiAffinity { topology_key: &'a str },
}

pub(super) type Verdict<'a> = Result<(), Obstacle<'a>>;

/// Fails with the first obstacle, if there is one.
pub(super) fn unless(obstacle: Option<Obstacle<'_>>) -> Verdict<'_> {
    obstacle.map_or(Ok(()), Err)
}

/// The filters that no pod's coming or going can change.
pub(super) fn admits<'a>(node: &'a NodeState, rules: &NodeRules) -> Verdict<'a> {
    static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        value: String::new(),
        effect: "NoSchedule".into(),
    });
    if node.record().is_cordoned && !rules.tolerates(&CORDON) {
        return Err(Obstacle::Cordoned);
    }
    unless(forbidding_taint(node, rules).map(Obstacle::Taint))?;
    unless((!rules.selects(node.name(), node.labels())).then_some(Obstacle::NodeAffinity))
}

pub(super) fn forbidding_taint<'a>(node: &'a NodeState, rules: &NodeRules) -> Option<&'a Taint> {
    node.record().taints.iter().find(|taint| taint.forbids() && !rules.tolerates(taint))
}

pub(super) fn has_room<'a>(node: &NodeState, shape: &'a Shape) -> Verdict<'a> {
    ports_are_free(shape, || node.shapes())?;
    let lacking = shape.requests.iter().find(|(resource, amount)| *amount > node.free_of(resource));
    unless(lacking.map(|(resource, _)| Obstacle::Lacks(resource)))
}

/// Whether the pod still fits once the node's nominees have come, those of a lower priority aside.
pub(super) fn leaves_room_for_nominees<'a>(node: &NodeState, pod: &'a Object<Pod>) -> Verdict<'a> {
    if node.nominees.is_empty() {
        return Ok(());
    }
    let own = &pod.record.scheduling;
    let ahead = || {
        let others = node.nominees.iter().filter(|other| other.meta.uid != pod.meta.uid);
        let ahead = others.map(|other| &other.record.scheduling).filter(|other| other.priority >= own.priority);
        ahead.map(|other| &*other.shape)
    };
    ports_are_free(&own.shape, ahead)?;
    let room = node.free().minus(&ahead().map(|shape| &shape.requests).sum());
    unless(own.shape.requests.exceeding(&room).map(Obstacle::Lacks))
}

fn ports_are_free<'a, 'b, I: Iterator<Item = &'b Shape>>(shape: &'a Shape, others: impl Fn() -> I) -> Verdict<'a> {
    let is_taken =
        |port: &&HostPort| others().flat_map(|other| &other.host_ports).any(|taken| taken.clashes_with(port));
    unless(shape.host_ports.iter().find(is_taken).map(Obstacle::HostPort))
}
