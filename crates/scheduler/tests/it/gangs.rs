use oarlock_core::deployment::Deployment;
use oarlock_core::engine::Settled;
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::{Record, Refusal, Timestamp, Verb, kind};
use oarlock_scheduler::placement::Node;
use oarlock_scheduler::{Options, Scheduler};

use crate::site::{Site, yaml};

const EXECUTOR: &str = "{metadata: {labels: {spark-role: executor}}}";

#[test]
fn a_gang_starts_whole_or_not_at_all_and_the_rest_one_by_one() {
    // Nodes, minMember, pods, and how many are bound.
    let cases: [(&[u32], _, _, _); 5] =
        [(&[2, 2], 4, 4, 4), (&[2, 1], 4, 4, 0), (&[2, 1], 2, 4, 3), (&[9], 4, 3, 0), (&[2], 0, 3, 2)];
    for (nodes, least, pods, bound) in cases {
        let mut site = Site::new(nodes);
        assert_eq!(
            site.gang("g", &format!("{{minMember: {least}}}"), pods, 1).run().bound("g"),
            bound,
            "{nodes:?} {least}"
        );
        assert_eq!(site.phase("g"), if bound > 0 { "Running" } else { "Inqueue" });
    }
}

#[test]
fn pods_of_mixed_sizes_are_packed_if_spreading_fails() {
    let mut site = Site::new(&[6, 6]);
    site.group("g", "{minMember: 5}");
    [3, 3, 2, 2, 2].iter().enumerate().fold(&mut site, |site, (n, cpu)| site.pod(&format!("g-{n}"), "g", *cpu, "{}"));
    assert_eq!(site.run().bound("g"), 5);
}

#[test]
fn each_task_gets_its_minimum_before_any_gets_more() {
    let task = |name: &str| format!("{{metadata: {{labels: {{volcano.sh/task-spec: {name}}}}}}}");
    let mut site = Site::new(&[3]);
    site.group("g", "{minMember: 3, minTaskMember: {ps: 1, worker: 2}}").pods("g", 4, 1, &task("worker")).run();
    site.assert_why("g-0", "NotEnoughTasks: PodGroup g lacks pods for its minTaskMember");
    site.pod("ps", "g", 1, &task("ps")).run();
    assert_eq!((site.bound("ps"), site.bound("g")), (1, 2));
}

#[test]
fn subgroups_start_whole() {
    let mut site = Site::new(&[5]);
    site.group("g", "{minMember: 2, subGroupPolicy: [{subGroupSize: 2, minSubGroups: 1, matchLabelKeys: [part]}]}");
    for (number, part) in ["a", "b", "c", "a", "b", "c"].iter().enumerate() {
        site.pod(&format!("{part}-{number}"), "g", 1, &format!("{{metadata: {{labels: {{part: {part}}}}}}}"));
    }
    site.run();
    assert_eq!(["a", "b", "c"].map(|part| site.bound(part)), [2, 2, 0]);
}

#[test]
fn a_pod_that_comes_before_its_group_or_queue_says_so_and_starts_later() {
    let mut site = Site::new(&[1]);
    site.pods("g", 1, 1, "{}").run().assert_why("g-0", "PodGroupMissing: PodGroup g does not exist");
    site.group("g", "{queue: q}").run().assert_why("g-0", "QueueMissing: queue q does not exist");
    assert_eq!(site.queue("q", "{}").run().bound("g"), 1);
}

#[test]
fn what_is_not_built_waits_and_says_so() {
    let cases = [
        ("{}", "{spec: {resourceClaims: [{name: gpu}]}}", "PodNotReady: `spec.resourceClaims` needs dynamic"),
        (
            "{}",
            "{spec: {containers: [{resources: {limits: {volcano.sh/vgpu-number: 1}}}]}}",
            "PodNotReady: the resource",
        ),
        ("{networkTopology: {mode: hard}}", "{}", "PodGroupInvalid: in PodGroup g, `spec.networkTopology`"),
        ("{}", "{spec: {schedulingGates: [{name: gate}]}}", ""),
    ];
    for (group, pod, why) in cases {
        let mut site = Site::new(&[9]);
        assert_eq!(site.group("g", group).pods("g", 1, 1, pod).run().bound("g"), 0);
        site.assert_why("g-0", why);
        assert_eq!(site.why("g-0").is_empty(), why.is_empty());
    }
}

#[test]
fn drivers_cannot_crowd_out_their_executors_in_a_queue_or_on_nodes() {
    for (nodes, queue, why) in [(9, "{capability: {cpu: 2}}", "QueueFull"), (2, "{}", "Unschedulable")] {
        let mut site = Site::new(&[nodes]);
        site.queue("q", queue);
        for app in ["a", "b"] {
            site.gang(app, "{queue: q, minMember: 1, minResources: {cpu: 2}}", 1, 1);
        }
        assert_eq!((site.run().bound("a"), site.bound("b")), (1, 0));
        site.cluster.replace(Scheduler::new(Options::default()));
        site.run().assert_why("b-0", why);
        assert_eq!(site.pod("a-exec", "a", 1, EXECUTOR).run().bound("a"), 2);
        assert_eq!(site.finish("a-0").finish("a-exec").run().bound("b"), 1);
    }
}

#[test]
fn executors_in_a_group_of_their_own_use_up_their_drivers_reservation() {
    let mut site = Site::new(&[9]);
    site.queue("q", "{capability: {cpu: 2}}").gang("driver", "{queue: q, minResources: {cpu: 2}}", 1, 1);
    site.gang("other", "{queue: q}", 1, 1).run().group("exec", "{queue: q}").pods("exec", 2, 1, EXECUTOR);
    site.change(PodGroup::KIND, "exec", "{metadata: {annotations: {oarlock.dev/draws-on: driver}}}").run();
    assert_eq!(["driver", "exec", "other"].map(|group| site.bound(group)), [1, 1, 0]);
    let status = &site.get(Queue::KIND, "q")["status"];
    assert_eq!((&status["allocated"]["cpu"], &status["reserved"]), (&"2".into(), &serde_json::Value::Null));
}

#[test]
fn a_group_whose_work_is_over_or_never_came_holds_nothing() {
    let endings: [fn(&mut Site) -> &mut Site; 3] = [
        |site| site.pods("old", 1, 1, "{}").run().finish("old-0"),
        |site| site.pods("old", 1, 1, "{}").run().remove(kind::POD, "old-0"),
        |site| site.pass(300),
    ];
    for (end, phase) in endings.into_iter().zip(["Completed", "Completed", "Inqueue"]) {
        let mut site = Site::new(&[9]);
        site.queue("q", "{capability: {cpu: 2}}").group("old", "{queue: q, minResources: {cpu: 2}}").run();
        assert_eq!(site.gang("new", "{queue: q, minResources: {cpu: 2}}", 2, 1).run().bound("new"), 0);
        assert_eq!((end(&mut site).run().bound("new"), site.phase("old")), (2, phase));
    }
}

#[test]
fn small_jobs_cannot_starve_a_large_one() {
    for (nodes, queue) in [(4, "{}"), (99, "{capability: {cpu: 4}}")] {
        let mut site = Site::new(&[nodes]);
        site.queue("q", queue).gang("first", "{queue: q}", 4, 1).run().gang("large", "{queue: q, minMember: 3}", 3, 1);
        for number in 0..3 {
            assert_eq!(site.bound("large"), 0);
            site.gang(&format!("small{number}"), "{queue: q}", 1, 1).finish(&format!("first-{number}")).run();
        }
        assert_eq!((site.bound("large"), site.bound("small")), (3, 0));
    }
}

#[test]
fn others_pass_a_waiting_gang_if_they_do_not_delay_it_or_it_waits_in_vain() {
    let mut site = Site::new(&[4, 1]);
    site.gang("service", "{}", 1, 2).run().gang("large", "{}", 1, 3).gang("huge", "{}", 1, 9);
    assert_eq!(site.gang("small", "{}", 2, 1).run().bound("small"), 1);
    assert_eq!(site.pass(600).bound("small"), 2);
}

/// The autoscaler sees only `Unschedulable` pods, adds one node at a time, and removes empty ones when it sees none.
#[test]
fn from_zero_nodes_a_gang_and_a_spark_application_both_start() {
    let mut site = Site::new(&[]);
    site.gang("gang", "{minMember: 3, minResources: {cpu: 6}}", 3, 2)
        .gang("spark", "{minResources: {cpu: 5}}", 1, 1)
        .run();
    ["gang-0", "gang-1", "gang-2", "spark-0"].iter().for_each(|pod| site.assert_why(pod, "Unschedulable"));
    for round in 0..20 {
        if site.bound("spark") == 1 && site.get(kind::POD, "exec-1").is_null() {
            site.pod("exec-0", "spark", 2, EXECUTOR).pod("exec-1", "spark", 2, EXECUTOR).run();
        }
        let pods: Vec<_> = site.cluster.objects.all(kind::POD).cloned().collect();
        if pods
            .iter()
            .any(|pod| pod["spec"]["nodeName"].is_null() && pod["status"]["conditions"][0]["reason"] == "Unschedulable")
        {
            site.node(&format!("n{round}"), 2);
        } else {
            let empty = (0..round)
                .map(|n| format!("n{n}"))
                .filter(|node| pods.iter().all(|pod| pod["spec"]["nodeName"] != **node));
            empty.fold(&mut site, |site, node| site.remove(Node::KIND, &node));
        }
        site.run();
    }
    assert_eq!((site.bound(""), site.cluster.objects.all(Node::KIND).count()), (6, 6));
}

#[test]
fn a_gang_that_is_left_short_is_completed_or_released() {
    let left_short = |node: u32| {
        let mut site = Site::new(&[node]);
        site.gang("early", "{}", 1, 1).gang("g", "{minMember: 3}", 3, 1).change(
            kind::POD,
            "g-0",
            "{spec: {nodeName: n0}}",
        );
        site.run();
        site
    };
    assert_eq!(["g", "early"].map(|group| left_short(3).bound(group)), [3, 0]);
    let mut site = left_short(2);
    assert_eq!((site.pass(290).bound("g"), site.pass(10).reap()), (1, vec!["g-0".to_owned()]));
}

#[test]
fn a_bind_that_fails_is_repeated_and_one_that_is_refused_is_explained() {
    let mut site = Site::new(&[2]);
    let mut answers = vec![None, Some(403), Some(500)];
    site.cluster.intercept = Box::new(move |request| {
        let is_hit = matches!(request.verb, Verb::Bind { .. }) && &*request.target.key.name == "g-1";
        let code = is_hit.then(|| answers.pop()).flatten().flatten()?;
        let (target, retry_at) = (request.target.clone(), Timestamp::constant(1_800_000_008, 0));
        let refusal =
            Refusal { target, verb: "bind", attempt: String::new(), code, message: "denied".into(), retry_at };
        Some(if code == 500 {
            Settled::Failed { why: String::new(), is_in_doubt: true }
        } else {
            Settled::Refused(refusal)
        })
    });
    site.gang("g", "{minMember: 2}", 2, 1).run().assert_why("g-1", "BindFailed: cannot bind Pod ns/g-1: denied");
    assert_eq!(site.run().bound("g"), 2);
}

#[test]
fn a_former_leaders_late_bind_is_undone_if_it_overshoots() {
    for (nodes, queue, is_undone) in [(2, "{}", true), (9, "{capability: {cpu: 2}}", true), (9, "{}", false)] {
        let mut site = Site::new(&[nodes]);
        site.queue("q", queue).gang("ours", "{queue: q}", 2, 1).run();
        site.group("late", "{queue: q}").pods("late", 1, 1, "{spec: {nodeSelector: {a: b}}}").run();
        assert_eq!(site.change(kind::POD, "late-0", "{spec: {nodeName: n0}}").reap().len(), usize::from(is_undone));
        assert_eq!(site.bound("ours"), 2);
    }
}

#[test]
fn a_wait_is_written_once_however_much_else_moves() {
    let mut site = Site::new(&[4]);
    site.gang("g", "{minMember: 2}", 2, 9).run();
    let why = "2 pods must start together, and for some of them no node fits: less than 9 cpu is free; they are first in line in queue default";
    assert_eq!(
        [site.why("g-1"), site.why("g")],
        [format!("Unschedulable: {why}"), format!("NotEnoughResources: {why}")]
    );
    let writes = |site: &Site| site.cluster.requests.iter().filter(|it| it.target.key.name.starts_with('g')).count();
    for number in 0..5 {
        site.gang(&format!("x{number}"), "{}", 1, 1)
            .node(&format!("more{number}"), 1)
            .run()
            .finish(&format!("x{number}-0"));
    }
    assert_eq!(writes(site.run()), 3);
}

#[test]
fn a_live_volcano_keeps_its_name_and_leaves_oarlock_what_is_set_aside() {
    let mut site = Site::with(Options { nodes: "host=n1".parse().ok(), ..Options::default() }, &[9, 9]);
    site.add(Deployment::KIND, "volcano", yaml("{metadata: {labels: {app: volcano-scheduler}}, spec: {replicas: 1}}"));
    site.queue("trial", "{}").change(Queue::KIND, "trial", "{metadata: {labels: {oarlock.dev/scheduler: oarlock}}}");
    let ours = "{spec: {schedulerName: oarlock}}";
    site.gang("theirs", "{}", 1, 1).group("stray", "{}").pods("stray", 1, 1, ours);
    site.group("trial", "{queue: trial}").pods("trial", 1, 1, ours).run();

    assert_eq!((site.bound(""), &site.get(kind::POD, "trial-0")["spec"]["nodeName"]), (1, &"n1".into()));
    site.assert_why("stray-0", "LeftToVolcano");
    assert!(site.cluster.requests.iter().all(|it| !["theirs", "theirs-0", "default"].contains(&&*it.target.key.name)));
    assert!(
        site.cluster.events.iter().any(|(on, event)| on.kind == Deployment::KIND && event.reason == "LeftToVolcano")
    );
    assert_eq!(site.change(Deployment::KIND, "volcano", "{spec: {replicas: 0}}").run().bound(""), 3);
}
