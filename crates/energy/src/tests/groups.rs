use oarlock_core::Verb;
use oarlock_core::engine::Settled;

use super::*;

const BOTH: &[Kepler] = &[Kepler::Old, Kepler::New];
const NEW: &[Kepler] = &[Kepler::New];

/// Each starts with the pod `p` in the group.
type Scenario = (&'static str, &'static [Kepler], f64, fn(&mut Site));

const SCENARIOS: &[Scenario] = &[
    ("pod deleted", BOTH, 150.0, |site| {
        site.pod("q", "a");
        site.scrape("p", 10.0, &[100.0, 100.0]);
        site.scrape("q", 10.0, &[50.0]);
        site.until(20.0);
        site.delete("q");
    }),
    ("pending pod", BOTH, 101.0, |site| {
        site.scrape("p", 10.0, &[100.0, 100.0, 100.0]);
        site.until(40.0);
        site.pod("q", "a");
        site.scrape("q", 70.0, &[1.0]);
    }),
    ("counter reset", BOTH, 155.0, |site| site.scrape("p", 10.0, &[100.0, 130.0, 5.0, 25.0])),
    ("terminated series", NEW, 112.0, |site| {
        site.scrape("p", 10.0, &[80.0, 100.0]);
        site.scrape_as("p", &json!({"state": "terminated"}), &[(70.0, 112.0)]);
    }),
    ("terminated and running at once", NEW, 117.0, |site| {
        site.scrape("p", 10.0, &[100.0, 5.0]);
        site.scrape_as("p", &json!({"state": "terminated"}), &[(40.0, 112.0)]);
    }),
    ("zones", NEW, 120.0, |site| {
        for (zone, joules) in [("package", 100.0), ("core", 70.0), ("dram", 20.0), ("psys", 300.0)] {
            site.scrape_as("p", &json!({"zone": zone}), &[(10.0, joules)]);
        }
    }),
    ("modes", &[Kepler::Old], 120.0, |site| {
        site.scrape("p", 10.0, &[100.0]);
        site.scrape_as("p", &json!({"mode": "idle"}), &[(10.0, 20.0)]);
    }),
    ("a GPU process exits", NEW, 110.0, |site| {
        site.scrape_as(
            "p",
            &json!({"__name__": "kepler_pod_gpu_joules_total"}),
            &[(10.0, 100.0), (40.0, 30.0), (70.0, 40.0)],
        );
    }),
    ("name reused", BOTH, 150.0, |site| reuse_name(site, "a", "a")),
    ("name reused by a stranger", BOTH, 60.0, |site| reuse_name(site, "a", "b")),
    ("a stranger's name reused", BOTH, 90.0, |site| reuse_name(site, "b", "a")),
    ("operator down", BOTH, 220.0, |site| {
        site.scrape("p", 10.0, &[100.0, 160.0, 220.0]);
        site.until(39.0);
        assert_eq!(site.joules(), Some(100.0));
        site.delete("p");
        site.down_until(3000.0);
    }),
    ("down for a pod's whole life", BOTH, 1.0, |site| {
        site.scrape("p", 10.0, &[1.0]);
        site.until(39.0);
        site.scrape("q", 100.0, &[30.0]);
        site.down_until(300.0);
        site.until(320.0);
        assert!(text(&site.status("g")["ledger"]["gap"]).ends_with(&format!("Z/{}", at(300.0))));
    }),
    ("HA pair", BOTH, 145.0, |site| {
        site.scrape_as("p", &json!({"replica": "0"}), &[(0.0, 100.0), (30.0, 130.0)]);
        site.scrape_as("p", &json!({"replica": "1"}), &[(15.0, 115.0), (30.05, 129.9), (45.0, 145.0)]);
    }),
    ("shorter than a scrape", BOTH, 12.0, |site| {
        site.until(16.0);
        site.pod("q", "a");
        site.until(17.0);
        site.delete("q");
        site.scrape_as("q", &json!({"state": "terminated"}), &[(50.0, 12.0)]);
    }),
    ("sample on the cursor", BOTH, 110.0, |site| site.scrape("p", 15.0, &[100.0, 110.0])),
    ("sample stored late", BOTH, 110.0, |site| {
        site.scrape("p", 10.0, &[100.0]);
        site.until(46.0);
        site.scrape("p", 40.0, &[110.0]);
    }),
    ("write lands, reply lost", BOTH, 130.0, |site| {
        site.scrape("p", 10.0, &[100.0, 130.0]);
        site.until(44.0);
        site.meter.intercept = Box::new(|_| Some(Settled::Failed { why: "504".into(), is_in_doubt: true }));
        site.until(59.0);
        let lost = site.meter.requests.pop().unwrap();
        assert!(matches!(&lost.verb, Verb::Status { status, .. } if status["totalEnergy"] == "130.00"));
        site.meter.objects.carry_out(&lost, at(59.0));
        site.meter.intercept = Box::new(|_| None);
    }),
    ("values that are no reading", BOTH, 120.0, |site| {
        site.scrape("p", 10.0, &[100.0, f64::NAN, -5.0, f64::INFINITY, 110.0, 9e9, 9e9 + 10.0]);
    }),
    ("no samples for an hour", BOTH, 130.0, |site| site.scrape_as("p", &json!({}), &[(10.0, 100.0), (3700.0, 130.0)])),
    ("labels edited", BOTH, 107.0, |site| {
        site.pod("q", "b");
        site.scrape("p", 10.0, &[10.0, 50.0, 100.0, 100.0, 100.0, 900.0]);
        site.scrape("q", 10.0, &[10.0, 20.0, 30.0, 40.0, 40.0, 47.0]);
        site.until(118.0);
        site.meter.objects.patch(&named(group::KIND, "g"), &json!({"spec": {"labels": ["b"]}}));
    }),
];

fn reuse_name(site: &mut Site, first: &str, second: &str) {
    site.pod("web#1", first);
    site.scrape("web#1", 10.0, &[40.0, 60.0]);
    site.until(50.0);
    site.pod("web#2", second);
    // The old Kepler keeps the first one's series, flat.
    site.scrape("web#1", 70.0, &[60.0; 20]);
    site.scrape("web#2", 70.0, &[70.0, 90.0]);
}

#[test]
fn each_scenario_ends_with_the_true_total() {
    for (name, keplers, joules, stage) in SCENARIOS {
        for kepler in *keplers {
            let mut site = Site::with_group(*kepler);
            site.pod("p", "a");
            stage(&mut site);
            site.until(4000.0);
            assert_eq!(site.joules(), Some(*joules), "{name}, {kepler:?}");
        }
    }
}

#[test]
fn the_status_and_gauges_are_susqls_and_no_data_is_not_zero() {
    let mut site = Site::with_group(Kepler::Old);
    site.pod("p", "a");
    site.until(60.0);
    assert!(site.says("g").starts_with("NoData") && site.joules().is_none() && site.meter.gauges().is_empty());
    site.scrape("p", 70.0, &[3_600_000.0]);
    site.until(100.0);
    let status = site.status("g");
    assert_eq!((&status["phase"], &status["totalCarbon"]), (&json!("Aggregating"), &json!("416.9999999999")));
    assert_eq!(
        (&status["kubernetesLabels"], &status["prometheusLabels"]["susql_label_6"]),
        (&json!({"susql.label/1": "a"}), &json!(""))
    );
    let labels =
        r#"{susql_label_1="a",susql_label_2="",susql_label_3="",susql_label_4="",susql_label_5="",susql_label_6=""}"#;
    assert_eq!(status["susqlPrometheusEnergyQuery"], format!("susql_total_energy_joules{labels}"));
    assert_eq!(site.meter.gauges()[0].value, 3_600_000.0);

    site.delete("p");
    site.until(500.0);
    let (writes, queries) = (site.meter.requests.len(), site.services.borrow().queries.len());
    site.until(5000.0);
    assert_eq!(
        (site.meter.requests.len(), site.services.borrow().queries.len()),
        (writes, queries),
        "an idle group is quiet"
    );
}

#[test]
fn earlier_totals_carry_over_and_running_pods_do_not_count_twice() {
    let remembered = |namespace, joules| json!({"gauge": "energy", "metric": {"susql_label_1": "a", "susql_namespace": namespace}, "value": [0, joules]});
    let cases = [
        (
            json!({"status": {"phase": "Aggregating", "totalEnergy": "500.25", "activeContainerIds": {"": 100.5}}}),
            vec![],
            530.25,
        ),
        (json!({}), vec![remembered("", "700"), remembered("other", "9000")], 730.0),
        (json!({}), vec![remembered("", "700"), remembered("ns", "800")], 830.0),
        (json!({"spec": {"disableUsingMostRecentValue": true}}), vec![remembered("", "700")], 130.0),
    ];
    for (changes, remembered, joules) in cases {
        let mut site = Site::new(Kepler::New, Options::default());
        site.pod("p", "a");
        site.scrape("p", 10.0, &[50.0, 100.0, 130.0]);
        site.until(50.0);
        site.services.borrow_mut().remembered = remembered;
        site.add(group::KIND, "g", &json!({"spec": {"labels": ["a"]}}));
        site.meter.objects.patch(&named(group::KIND, "g"), &changes);
        site.until(200.0);
        assert_eq!(site.joules(), Some(joules), "{changes}");
    }
}

#[test]
fn a_failing_prometheus_moves_nothing_and_the_gap_is_filled() {
    let faults = [
        (Err("connection refused".to_owned()), "connection refused"),
        (Ok(json!({"status": "error", "error": "query timed out"})), "query timed out"),
        (Ok(json!({"status": "success", "data": {"result": []}, "warnings": ["store down"]})), "store down"),
        (Ok(json!("<html>")), "not one of Prometheus"),
    ];
    for (fault, why) in faults {
        let mut site = Site::with_group(Kepler::New);
        site.pod("p", "a");
        site.scrape("p", 10.0, &[100.0, 200.0, 5.0]);
        site.until(39.0);
        site.services.borrow_mut().fault = Some(fault);
        site.until(1000.0);
        site.pod("q", "a");
        site.scrape("q", 1010.0, &[7.0]);
        site.until(1020.0);
        site.delete("q");
        site.until(4000.0);
        assert!(site.joules() == Some(100.0) && site.says("g").contains(why), "{}", site.says("g"));
        site.services.borrow_mut().fault = None;
        site.until(4200.0);
        assert_eq!((site.joules(), site.says("g").starts_with("Measured")), (Some(212.0), true));
    }
}

#[test]
fn bad_labels_are_named_and_reach_no_query() {
    let mut site = Site::with_group(Kepler::New);
    site.pod("p", "a");
    site.add(group::KIND, "seven", &json!({"spec": {"labels": ["1", "2", "3", "4", "5", "6", "7"]}}));
    site.add(group::KIND, "quoted", &json!({"spec": {"labels": ["a", "evil\"} or {x=\""]}}));
    site.scrape("p", 10.0, &[1.0]);
    site.until(60.0);
    assert!(site.says("seven").contains("`spec.labels` has 7") && site.says("quoted").contains("`spec.labels[1]`"));
    assert!(site.services.borrow().queries.iter().all(|query| !query.contains("evil")));
    assert_eq!(site.joules(), Some(1.0));
}

#[test]
fn queries_and_writes_do_not_grow_with_the_pods() {
    let mut site = Site::new(Kepler::New, Options::default());
    for group in 0..100 {
        site.add(group::KIND, &format!("g{group}"), &json!({"spec": {"labels": [group.to_string()]}}));
        (0..10).for_each(|pod| site.pod(&format!("p{group}-{pod}"), &group.to_string()));
    }
    site.until(59.0);
    let (writes, queries) = (site.meter.requests.len(), site.services.borrow().queries.len());
    site.until(119.0);
    assert_eq!((site.meter.requests.len() - writes, site.services.borrow().queries.len() - queries), (400, 4));
}
