use oarlock_core::{Kind, Record, Severity, kind};
use oarlock_scheduler::Options;
use oarlock_scheduler::config::{Policy, Sharing};
use oarlock_scheduler::placement::Node;

use crate::site::{Site, yaml};

fn with_plugins(actions: &str, plugins: &str) -> String {
    format!("{{actions: '{actions}', tiers: [{{plugins: [{plugins}]}}]}}")
}

fn site(plugins: &str, nodes: &[u32]) -> Site {
    let (policy, problems) = Policy::parse(&with_plugins("enqueue, allocate", plugins));
    assert_eq!(problems, []);
    Site::with(Options { policy, ..Options::default() }, nodes)
}

#[test]
fn the_default_of_volcanos_chart_is_ours_with_one_warning() {
    let plugins = "{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}, {name: overcommit},
        {name: drf, enablePreemptable: false}, {name: predicates}, {name: proportion}, {name: nodeorder}, {name: binpack}";
    let (policy, problems) = Policy::parse(&with_plugins("enqueue, allocate, backfill", plugins));
    assert_eq!(policy, Policy { sharing: Sharing::ByWeight, ..Policy::default() });
    assert_eq!(problems.iter().map(|problem| problem.severity).collect::<Vec<_>>(), [Severity::Warning]);
    let (policy, _) = Policy::parse(&with_plugins(
        "allocate, preempt, reclaim",
        "{name: priority}, {name: capacity, enableHierarchy: true}",
    ));
    assert!(policy.preempts && policy.reclaims && !policy.enqueues && policy.sharing == Sharing::AsStated);
}

#[test]
fn what_would_have_no_effect_is_refused_by_name() {
    let cases = [
        ("allocate, shuffle", "", "`actions` has \"shuffle\""),
        ("enqueue", "", "`actions` lacks \"allocate\""),
        ("allocate", "{name: tdm, arguments: {a: b}}", "`tiers[0].plugins[0].name` is \"tdm\""),
        ("allocate", "{name: drf, enableHierarchy: true}", "`tiers[0].plugins[0].enableHierarchy` is true"),
        ("allocate", "{name: gang, enableTaskOrder: false}", "`tiers[0].plugins[0].enableTaskOrder` is false"),
        (
            "allocate",
            "{name: predicates, arguments: {predicate.NodePortsEnable: false}}",
            "NodePortsEnable\"] is false",
        ),
        ("allocate", "{name: binpack, arguments: {binpack.weight: heavy}}", "[\"binpack.weight\"]` is \"heavy\""),
        ("allocate", "{name: proportion}, {name: capacity}", "an earlier plugin divides the cluster"),
        ("allocate", "oops", "can't be read"),
    ];
    for (actions, plugins, words) in cases {
        let (_, problems) = Policy::parse(&with_plugins(actions, plugins));
        let says =
            |problem: &oarlock_core::Problem| problem.to_string().replace('`', "").contains(&words.replace('`', ""));
        assert!(matches!(&problems[..], [only] if only.is_error() && says(only)), "{plugins}: {problems:?}");
    }
}

#[test]
fn each_score_draws_a_pod_to_its_node() {
    let only = |score: &str| {
        let all = [
            "leastrequested",
            "mostrequested",
            "balancedresource",
            "nodeaffinity",
            "podaffinity",
            "tainttoleration",
            "imagelocality",
            "podtopologyspread",
        ];
        let weights = all.map(|name| format!("{name}.weight: {}", u8::from(name == score)));
        format!("{{name: nodeorder, arguments: {{{}}}}}", weights.join(", "))
    };
    let prefer = |side: &str, term: &str| {
        format!(
            "{{spec: {{affinity: {{{side}: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, {term}}}]}}}}}}}}"
        )
    };
    let neighbour = "topologyKey: host, labelSelector: {matchLabels: {a: b}}";
    // The plugin, the node of a pod that is there already, changes to n0 and n1, and the pod.
    let cases = [
        (only("leastrequested"), "n0", ["{}", "{}"], "{}".to_owned()),
        (only("mostrequested"), "n1", ["{}", "{}"], "{}".into()),
        (only("balancedresource"), "n0", ["{}", "{}"], "{}".into()),
        ("{name: binpack}".into(), "n1", ["{}", "{}"], "{}".into()),
        (only("tainttoleration"), "n0", ["{spec: {taints: [{key: a, effect: PreferNoSchedule}]}}", "{}"], "{}".into()),
        (
            only("imagelocality"),
            "n0",
            ["{}", "{status: {images: [{names: ['big:1'], sizeBytes: 900000000}]}}"],
            "{spec: {containers: [{image: 'big:1'}]}}".into(),
        ),
        (
            only("nodeaffinity"),
            "n0",
            ["{}", "{}"],
            prefer("nodeAffinity", "preference: {matchExpressions: [{key: host, operator: In, values: [n1]}]}"),
        ),
        (only("podaffinity"), "n1", ["{}", "{}"], prefer("podAffinity", &format!("podAffinityTerm: {{{neighbour}}}"))),
        (
            only("podtopologyspread"),
            "n0",
            ["{}", "{}"],
            format!("{{spec: {{topologySpreadConstraints: [{{whenUnsatisfiable: ScheduleAnyway, {neighbour}}}]}}}}"),
        ),
    ];
    for (plugin, occupied, [n0, n1], pod) in cases {
        for (plugin, chosen) in [(&*plugin, "n1"), ("{name: gang}", "n0")] {
            let mut site = site(plugin, &[8, 8]);
            site.change(Node::KIND, "n0", n0).change(Node::KIND, "n1", n1).group("g", "{}").pods("g", 1, 1, &pod);
            site.pod(
                "there",
                "other",
                4,
                &format!("{{metadata: {{labels: {{a: b}}}}, spec: {{nodeName: {occupied}}}}}"),
            );
            assert_eq!(site.run().get(kind::POD, "g-0")["spec"]["nodeName"], chosen, "{plugin}");
        }
    }
}

#[test]
fn sla_orders_by_when_a_group_is_due() {
    let mut site = site("{name: sla, arguments: {sla-waiting-time: 1h}}", &[1]);
    site.gang("old", "{}", 1, 1).gang("urgent", "{}", 1, 1);
    site.change(oarlock_core::gang::PodGroup::KIND, "urgent", "{metadata: {annotations: {sla-waiting-time: 1m}}}");
    assert_eq!(site.run().bound("urgent"), 1);
}

#[test]
fn resourcequota_admits_only_what_the_namespace_has_room_for() {
    const QUOTA: &Kind = &Kind::new("v1", "ResourceQuota", "resourcequotas");
    let mut site = site("{name: resourcequota}", &[9]);
    site.add(QUOTA, "team", yaml("{status: {hard: {requests.cpu: 4}, used: {requests.cpu: 3}}}"));
    site.group("g", "{minResources: {cpu: 2}}").run();
    site.assert_why("g", "QuotaExceeded: it needs 2 cpu, and less is left of ResourceQuota team");
    assert_eq!(site.change(QUOTA, "team", "{status: {used: {requests.cpu: 2}}}").run().phase("g"), "Inqueue");
}
