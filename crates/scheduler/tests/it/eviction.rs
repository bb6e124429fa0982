use oarlock_core::{Kind, kind};
use serde_json::json;

use crate::site::Site;

const HIGH: &str = "{priorityClassName: high, minMember: 2, minResources: {cpu: 2}}";

#[test]
fn nothing_is_evicted_by_default() {
    let mut site = Site::new(&[4]);
    site.add(<oarlock_core::priority::PriorityClass as oarlock_core::Record>::KIND, "high", json!({"value": 9}));
    assert_eq!(site.gang("low", "{}", 4, 1).run().gang("high", HIGH, 2, 1).reap(), [""; 0]);
}

#[test]
fn a_higher_priority_takes_elastic_pods_or_else_the_whole_gang_even_in_a_full_queue() {
    for (least, evicted) in [(1, "low-2 low-3"), (4, "low-0 low-1 low-2 low-3")] {
        let mut site = Site::evicting(&[99]);
        site.queue("default", "{capability: {cpu: 4}}").gang("low", &format!("{{minMember: {least}}}"), 4, 1).run();
        site.gang("high", HIGH, 2, 1).run().assert_why("high-0", "Preempting");
        assert_eq!(site.get(kind::POD, "high-0")["status"]["nominatedNodeName"], "n0");
        assert_eq!((&*site.gang("rival", "{}", 1, 1).reap().join(" "), site.bound("high")), (evicted, 2));
    }
}

#[test]
fn a_queue_reclaims_up_to_what_it_deserves() {
    for (gang, evicted) in [(2, 2), (4, 4), (7, 0)] {
        let mut site = Site::evicting(&[12]);
        site.queue("a", "{}")
            .queue("b", "{}")
            .gang("a", "{queue: a, minMember: 4, priorityClassName: high}", 12, 1)
            .run();
        site.gang("b", &format!("{{queue: b, minMember: {gang}, minResources: {{cpu: {gang}}}}}"), gang, 1);
        assert_eq!((site.reap().len(), site.bound("b")), (evicted, evicted));
    }
}

#[test]
fn a_queue_borrows_up_to_the_guarantees_and_gives_back_what_exceeds_its_share() {
    for (reclaimable, evicted) in [(true, 30), (false, 0)] {
        let mut site = Site::evicting(&[100]);
        site.queue("a", &format!("{{deserved: {{cpu: 60}}, reclaimable: {reclaimable}}}"));
        site.queue("b", "{deserved: {cpu: 40}, guarantee: {resource: {cpu: 10}}}");
        assert_eq!(site.gang("a", "{queue: a}", 100, 1).run().bound("a"), 90);
        (0..50).fold(&mut site, |site, number| site.gang(&format!("b{number}"), "{queue: b}", 1, 1));
        assert_eq!((site.reap().len(), site.bound("a"), site.bound("b")), (evicted, 90 - evicted, 10 + evicted));
    }
}

#[test]
fn as_few_gangs_as_possible_are_broken() {
    let mut site = Site::evicting(&[8]);
    site.gang("x", "{minMember: 2}", 2, 1)
        .gang("large", "{minMember: 4}", 4, 1)
        .gang("y", "{minMember: 2}", 2, 1)
        .run();
    assert_eq!(site.gang("high", HIGH, 2, 2).reap(), ["large-0", "large-1", "large-2", "large-3"]);
}

#[test]
fn executors_go_before_their_driver_and_do_not_take_the_room_back() {
    let mut site = Site::evicting(&[3]);
    let executor = "{metadata: {labels: {spark-role: executor}}}";
    site.group("app", "{minResources: {cpu: 3}}").pod("exec-0", "app", 1, executor).pod("exec-1", "app", 1, executor);
    assert_eq!(site.pod("driver", "app", 1, "{}").run().gang("high", HIGH, 2, 1).reap(), ["exec-0", "exec-1"]);
    site.pod("exec-2", "app", 1, executor).run();
    assert_eq!(["driver", "exec", "high"].map(|name| site.bound(name)), [1, 0, 2]);
}

#[test]
fn nothing_is_evicted_unless_the_whole_gang_then_starts() {
    let apart = "{metadata: {labels: {a: b}}, spec: {affinity: {podAntiAffinity:
        {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {a: b}}}]}}}}";
    let cases = [
        ("{}", "{}", 2),
        ("{}", apart, 0),
        ("{}", "{spec: {nodeSelector: {a: b}}}", 0),
        ("{}", "{spec: {preemptionPolicy: Never}}", 0),
        ("{metadata: {labels: {volcano.sh/preemptable: 'false'}}}", "{}", 0),
        ("{spec: {priorityClassName: system-node-critical}}", "{}", 0),
        ("{metadata: {labels: {budget: one}}}", "{}", 0),
        ("{metadata: {labels: {budget: two}}}", "{}", 2),
    ];
    for (low, high, evicted) in cases {
        let mut site = Site::evicting(&[4]);
        for (name, allowed) in [("one", 1), ("two", 2)] {
            const BUDGET: &Kind = &Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
            let spec = json!({"selector": {"matchLabels": {"budget": name}}});
            site.add(BUDGET, name, json!({"spec": spec, "status": {"disruptionsAllowed": allowed}}));
        }
        site.group("low", "{}").pods("low", 4, 1, low).run().group("high", HIGH).pods("high", 2, 1, high);
        assert_eq!((site.reap().len(), site.bound("high")), (evicted, evicted), "{low} {high}");
    }
}
