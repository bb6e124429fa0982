use oarlock_core::Record;
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::kind;

use crate::site::Site;

#[test]
fn admission_counts_what_is_reserved() {
    for (asked, phase) in [(4, "Inqueue"), (5, "Pending")] {
        let mut site = Site::new(&[99]);
        site.queue("q", "{capability: {cpu: 10}}").gang("old", "{queue: q, minResources: {cpu: 6}}", 2, 1).run();
        assert_eq!(
            site.group("new", &format!("{{queue: q, minResources: {{cpu: {asked}}}}}")).run().phase("new"),
            phase
        );
    }
}

#[test]
fn a_full_cluster_admits_any_group_so_that_its_pods_reach_the_autoscaler() {
    let mut site = Site::new(&[12]);
    site.gang("old", "{}", 12, 1)
        .run()
        .group("two", "{minResources: {cpu: 2}}")
        .group("three", "{minResources: {cpu: 3}}");
    site.group("vast", "{minResources: {cpu: 500}}").run();
    assert_eq!(["two", "three", "vast"].map(|group| site.phase(group)), ["Inqueue"; 3]);
}

#[test]
fn weights_divide_what_capability_and_demand_leave() {
    let mut site = Site::new(&[100]);
    site.queue("a", "{weight: 1}").queue("b", "{weight: 1}").queue("c", "{weight: 2, capability: {cpu: 40}}");
    site.gang("a", "{queue: a}", 80, 1).gang("b", "{queue: b}", 10, 1).gang("c", "{queue: c}", 100, 1).run();
    assert_eq!(["a", "b", "c"].map(|queue| site.bound(queue)), [50, 10, 40]);
    assert_eq!(
        ["a", "b", "c"].map(|queue| site.get(Queue::KIND, queue)["status"]["deserved"]["cpu"].clone()),
        ["50", "10", "40"]
    );
}

#[test]
fn two_gangs_that_each_need_more_than_their_share_take_turns() {
    let mut site = Site::new(&[10]);
    site.queue("a", "{}").queue("b", "{}").gang("a", "{queue: a}", 1, 6).gang("b", "{queue: b}", 1, 6);
    assert_eq!((site.run().bound("a"), site.finish("a-0").run().bound("b")), (1, 1));
}

#[test]
fn a_guarantee_is_kept_from_all_other_queues_together() {
    let mut site = Site::new(&[100]);
    site.queue("a", "{}").queue("b", "{}").queue("idle", "{guarantee: {resource: {cpu: 10}}}");
    assert_eq!(site.gang("a", "{queue: a}", 80, 1).gang("b", "{queue: b}", 80, 1).run().bound(""), 90);
    site.assert_why("a-79", "Unschedulable: it needs 1 cpu, and what is free is guaranteed to other queues");
    assert_eq!(site.gang("idle", "{queue: idle}", 11, 1).run().bound("idle"), 10);
}

#[test]
fn every_ancestors_capability_applies_to_the_last_pod_and_hides_it_from_autoscalers() {
    let mut site = Site::new(&[]);
    site.queue("eng", "{capability: {cpu: 60}}").queue("prod", "{parent: eng}").queue("dev", "{parent: eng}");
    site.gang("big", "{queue: dev, minMember: 2}", 2, 31).run();
    site.assert_why("big-0", "QueueTooSmall: it needs 62 cpu, which is more than queue eng's capability of 60");
    site.node("n0", 100).gang("prod", "{queue: prod}", 45, 1).run().gang("dev", "{queue: dev}", 9, 2);
    assert_eq!(site.run().bound("dev"), 7);
    site.assert_why("dev-8", "QueueFull: it needs 2 cpu, and less is left of queue eng's capability of 60");
}

#[test]
fn the_lowest_dominant_share_goes_next() {
    let asking = |amounts: &str| format!("{{spec: {{containers: [{{resources: {{requests: {amounts}}}}}]}}}}");
    let mut site = Site::new(&[9]);
    site.group("a", "{}").pods("a", 9, 0, &asking("{cpu: 1, memory: 4Gi}"));
    site.group("b", "{}").pods("b", 9, 0, &asking("{cpu: 3, memory: 1Gi}")).run();
    assert_eq!((site.bound("a"), site.bound("b")), (3, 2));
}

#[test]
fn priority_comes_before_age_among_queues_and_within_one() {
    for (queue, class) in [("{priority: 1}", "{queue: new}"), ("{}", "{priorityClassName: high}")] {
        let mut site = Site::evicting(&[1]);
        assert_eq!(site.queue("new", queue).gang("old", "{}", 1, 1).gang("new", class, 1, 1).run().bound("new"), 1);
    }
}

#[test]
fn in_a_fifo_queue_nobody_passes() {
    for (strategy, passes) in [("traverse", 1), ("fifo", 0)] {
        let mut site = Site::new(&[2]);
        site.queue("q", &format!("{{dequeueStrategy: {strategy}}}")).gang("huge", "{queue: q}", 1, 9);
        assert_eq!(site.gang("small", "{queue: q}", 1, 1).run().bound("small"), passes);
        site.assert_why(
            "small",
            ["NotFirstInLine: groups start strictly in order here; it is second in line in queue q", ""][passes],
        );
        assert_eq!(site.remove(PodGroup::KIND, "huge").run().bound("small"), 1);
    }
}

#[test]
fn a_bad_queue_is_marked_and_holds_up_no_other() {
    let cases = [
        ("{parent: nowhere}", "QueueInvalid: queue bad has the parent nowhere"),
        ("{parent: bad}", "QueueInvalid: queue bad has the parent bad"),
        ("{capability: {cpu: 1}, deserved: {cpu: 2}}", "QueueInvalid: in queue bad, `spec.deserved.cpu` is 2"),
        ("{namespaces: [other]}", "QueueForbidden: queue bad does not list the namespace ns"),
    ];
    for (spec, why) in cases {
        let mut site = Site::new(&[9]);
        site.queue("bad", spec)
            .gang("bad", "{queue: bad}", 1, 1)
            .gang("inner", "{queue: root}", 1, 1)
            .gang("good", "{}", 1, 1);
        assert_eq!((site.run().bound(""), site.bound("good")), (1, 1));
        site.assert_why("bad-0", why);
        site.assert_why("inner-0", "QueueInvalid: queue root has queues below it");
        assert_eq!(site.get(Queue::KIND, "bad")["status"]["state"] == "Unknown", why.starts_with("QueueInvalid"));
    }
}

#[test]
fn closing_a_parent_closes_its_children_until_it_opens() {
    let mut site = Site::new(&[9]);
    let set = |site: &mut Site, state: &str| {
        site.change(Queue::KIND, "up", &format!("{{metadata: {{annotations: {{oarlock.dev/state: {state}}}}}}}")).run();
        ["up", "busy", "idle"].map(|queue| site.get(Queue::KIND, queue)["status"]["state"].clone())
    };
    site.queue("up", "{}")
        .queue("busy", "{parent: up}")
        .queue("idle", "{parent: up}")
        .gang("old", "{queue: busy}", 1, 1)
        .run();
    assert_eq!(set(&mut site, "Closed"), ["Closing", "Closing", "Closed"]);
    site.gang("new", "{queue: busy}", 1, 1).run().assert_why("new-0", "QueueClosed: queue up is closed");
    assert_eq!((set(&mut site, "Open"), site.bound("")), (["Open"; 3].map(Into::into), 2));
}

#[test]
fn counts_and_series_follow_the_groups_and_go_with_their_queue() {
    let mut site = Site::new(&[2]);
    site.queue("q", "{capability: {cpu: 3}}").gang("done", "{queue: q}", 1, 1).gang("runs", "{queue: q}", 1, 1);
    site.group("waits", "{queue: q, minResources: {cpu: 3}}").run().finish("done-0").run();
    let status = &site.get(Queue::KIND, "q")["status"];
    assert_eq!(["pending", "inqueue", "running", "completed"].map(|phase| status[phase].clone()), [1, 0, 1, 1]);

    let of_q =
        |site: &Site| site.cluster.gauges().into_iter().filter(|it| it.labels.iter().any(|(_, value)| value == "q"));
    let value = |name: &str| of_q(&site).find(|sample| sample.name == name).map(|sample| sample.value);
    let names = ["allocated_milli_cpu", "capacity_milli_cpu", "real_capacity_milli_cpu", "pod_group_pending_count"];
    assert_eq!(names.map(|name| value(&format!("volcano_queue_{name}"))), [1000.0, 3000.0, 2000.0, 1.0].map(Some));
    assert_eq!(of_q(site.remove(kind::POD, "runs-0").remove(Queue::KIND, "q").run()).count(), 0);
}
