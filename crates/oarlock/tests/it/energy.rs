//! LabelGroups against a real API server and a real Prometheus. The meter is made up.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use oarlock_core::object::text;
use oarlock_testkit::{Cluster, Namespace, Operator, Prometheus, Sweep, holds_for, kind, shared_dir, wait_for};
use serde_json::{Value, json};

use crate::OARLOCK;
use crate::corpus::compare;
use crate::stage::{Stage, name, says, uid};

const GROUP: kind::Kind = ("susql.ibm.com/v1", "LabelGroup");
const QUICK: &str = "--controllers=energy --energy-interval=500ms";

fn add_group(namespace: &Namespace, name: &str) {
    namespace.create(
        &json!({"apiVersion": GROUP.0, "kind": GROUP.1, "metadata": {"name": name}, "spec": {"labels": [name]}}),
    );
}

fn add_pod(namespace: &Namespace, name: &str, group: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"susql.label/1": group}});
    let spec = json!({"schedulerName": "none", "containers": [{"name": "c", "image": "i"}]});
    namespace.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

fn old(pod: &Value, joules: u32) -> String {
    let (id, name, namespace) = (uid(pod), name(pod), text(&pod["metadata"]["namespace"]));
    let labels = format!(r#"container_id="{id}",pod_name="{name}",container_namespace="{namespace}",mode="dynamic""#);
    format!("kepler_container_joules_total{{{labels}}} {joules}\n")
}

fn in_zone(pod: &Value, zone: &str, state: &str, joules: u32) -> String {
    let (id, namespace) = (uid(pod), text(&pod["metadata"]["namespace"]));
    format!(
        "kepler_pod_cpu_joules_total{{pod_id={id:?},pod_namespace={namespace:?},zone={zone:?},state={state:?}}} {joules}\n"
    )
}

fn new(pod: &Value, joules: u32) -> String {
    in_zone(pod, "package", "running", joules)
}

#[track_caller]
fn wait_for_joules(namespace: &Namespace, group: &str, joules: u32) -> Value {
    let is_there = |group: &Value| group["status"]["totalEnergy"] == format!("{joules}.00");
    namespace.wait_until(GROUP, group, &format!("has {joules} J"), is_there)
}

fn wait_until_it_says(namespace: &Namespace, group: &str, words: &str) -> Value {
    namespace.wait_until(GROUP, group, &format!("says {words}"), |group| says(group, "Counting").contains(words))
}

#[test]
fn our_crd_admits_all_that_susqls_does() {
    let Some(shared) = shared_dir() else { return };
    assert_eq!(compare(&shared.join("corpus/susql/crds"), "susql", 1), [""; 0]);
}

fn stage_scenarios(series: fn(&Value, u32) -> String) {
    let (stage, prometheus) = (Stage::new("meter"), Prometheus::start(false, "200ms"));
    let flags = format!("{QUICK} --leader-elect=false --prometheus-url={}", prometheus.url());
    let operator = stage.operator(&flags);
    let totals = [
        ("deleted", 150),
        ("pending", 101),
        ("reset", 155),
        ("reused", 150),
        ("stranger", 60),
        ("down", 220),
        ("short", 12),
    ];
    totals.iter().for_each(|(group, _)| add_group(&stage, group));
    let [stays, goes, first, reset, reused, stranger, down] = [
        ("a", "deleted"),
        ("b", "deleted"),
        ("c", "pending"),
        ("d", "reset"),
        ("e", "reused"),
        ("f", "stranger"),
        ("g", "down"),
    ]
    .map(|(pod, group)| add_pod(&stage, pod, group));
    let show = |readings: &[(&Value, u32)]| {
        let steady = [(&stays, 100), (&first, 100)];
        prometheus.show(&steady.iter().chain(readings).map(|(pod, joules)| series(pod, *joules)).collect::<String>());
    };
    show(&[(&goes, 50), (&reset, 100), (&reused, 40), (&stranger, 40), (&down, 100)]);
    let pending = add_pod(&stage, "h", "pending");
    show(&[(&reset, 130), (&reused, 60), (&stranger, 60), (&down, 100)]);
    wait_for_joules(&stage, "down", 100);
    // A creation time has whole seconds, and a reused name is told apart by it.
    let second = Timestamp::now().as_second();
    wait_for("the next second", || (Timestamp::now().as_second() > second).then_some(()));
    ["b", "e", "f"].iter().for_each(|pod| assert!(stage.delete(kind::POD, pod)));
    let (successor, other, short) =
        (add_pod(&stage, "e", "reused"), add_pod(&stage, "f", "other"), add_pod(&stage, "i", "short"));
    stage.delete(kind::POD, "i");
    show(&[(&pending, 1), (&reset, 5), (&successor, 70), (&other, 70), (&short, 12)]);
    wait_for_joules(&stage, "short", 12);

    drop(operator);
    show(&[(&reset, 25), (&successor, 90), (&other, 90), (&down, 160)]);
    show(&[(&down, 220)]);
    stage.delete(kind::POD, "g");
    show(&[]);
    let operator = stage.operator(&flags);
    totals.iter().for_each(|(group, joules)| drop(wait_for_joules(&stage, group, *joules)));
    let (_, metrics) = operator.get("/metrics").unwrap();
    let gauge = metrics.lines().find(|line| line.starts_with(r#"susql_total_energy_joules{susql_label_1="down""#));
    assert!(gauge.is_some_and(|line| line.ends_with(" 220")), "{metrics}");
}

#[test]
fn the_scenarios_pass_through_prometheus_from_the_old_kepler() {
    stage_scenarios(old);
}

#[test]
fn the_scenarios_pass_through_prometheus_from_the_new_kepler() {
    stage_scenarios(new);
}

#[test]
fn tls_is_verified_and_an_outage_is_made_up_for() {
    let (stage, prometheus) = (Stage::new("outage"), Prometheus::start(true, "200ms"));
    let flags = format!("{QUICK} --leader-elect=false --prometheus-url={}", prometheus.url());
    let distrusting = stage.operator(&flags);
    add_group(&stage, "g");
    wait_until_it_says(&stage, "g", "invalid peer certificate");
    drop(distrusting);

    let _operator = stage.operator(&format!("{flags} --prometheus-ca-file={}", prometheus.certificate().display()));
    let pod = add_pod(&stage, "p", "g");
    wait_until_it_says(&stage, "g", "NoData");
    prometheus
        .show(&[new(&pod, 80), in_zone(&pod, "core", "running", 70), in_zone(&pod, "dram", "running", 20)].concat());
    wait_for_joules(&stage, "g", 100);
    prometheus.stop();
    assert_eq!(wait_until_it_says(&stage, "g", "QueryFailed")["status"]["totalEnergy"], "100.00");
    stage.delete(kind::POD, "p");
    prometheus.restart();
    prometheus.show(&in_zone(&pod, "package", "terminated", 112));
    wait_for_joules(&stage, "g", 132);
}

#[test]
fn a_prometheus_that_never_answers_shows_in_the_status() {
    let (stage, silent) = (Stage::new("silent"), TcpListener::bind("127.0.0.1:0").unwrap());
    let _operator = stage.operator(&format!("{QUICK} --prometheus-url=http://{}", silent.local_addr().unwrap()));
    add_group(&stage, "g");
    assert!(wait_until_it_says(&stage, "g", "cannot read the old totals")["status"]["totalEnergy"].is_null());
}

#[test]
#[ignore = "takes a minute"]
fn crashes_count_nothing_twice() {
    let (prometheus, pages) = (Prometheus::start(false, "200ms"), Mutex::new(std::collections::BTreeMap::new()));
    prometheus.show("");
    let url = format!("--prometheus-url={}", prometheus.url());
    let flags = ["--controllers=energy", "--energy-interval=1s", &url];
    let ending = Sweep { oarlock: OARLOCK, name: "joules", flags: &flags }.run(|namespace| {
        add_group(namespace, "g");
        let pod = add_pod(namespace, "p", "g");
        for (counter, total) in [(100, 100), (130, 130), (5, 135)] {
            let mut pages = pages.lock().unwrap();
            pages.insert(uid(&pod).to_owned(), new(&pod, counter));
            prometheus.show(&pages.values().cloned().collect::<String>());
            drop(pages);
            wait_for_joules(namespace, "g", total);
        }
        // Every round writes, so the tellings must be about equally long for each to reach its kill.
        let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
        let last = namespace.wait_until(GROUP, "g", "has had ten rounds", |group| {
            time(&group["status"]["ledger"]["cursor"])
                .duration_since(time(&group["metadata"]["creationTimestamp"]))
                .as_secs()
                >= 10
        });
        last["status"]["totalEnergy"].clone()
    });
    assert_eq!(ending.state, "135.00");
}

#[test]
fn a_flexible_gang_waits_for_the_forecasts_cleanest_hour() {
    let (cluster, provider) = (Cluster::private_api(), TcpListener::bind("127.0.0.1:0").unwrap());
    cluster.install_crds(OARLOCK);
    let (namespace, now) = (cluster.namespace("flexible"), Timestamp::now());
    let url = format!("--carbon-intensity-url=http://{}/latest?zone=%s", provider.local_addr().unwrap());
    let token = std::env::temp_dir().join(format!("oarlock-token-{}", std::process::id()));
    std::fs::write(&token, "secret\n").unwrap();
    std::thread::spawn(move || {
        for mut stream in provider.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let is_sound = head[0].contains("zone=DE") && head.iter().any(|line| line == "auth-token: secret");
            let points = [400, 300, 100, 200].iter().zip(0..);
            let points = points.map(
                |(value, hour)| json!({"datetime": now + SignedDuration::from_hours(hour), "carbonIntensity": value}),
            );
            let answer = json!({"zone": "DE", "carbonIntensity": 400, "forecast": Value::from_iter(points)});
            drop(write!(stream, "HTTP/1.0 {}\r\n\r\n{answer}", if is_sound { "200 OK" } else { "401 No" }));
        }
    });
    let flags =
        ["--carbon-method=simpledynamic", "--carbon-location=DE", &url, "--carbon-token-file", token.to_str().unwrap()];
    let _operator = Operator::start(OARLOCK, namespace.kubeconfig(), &flags);
    for (name, within) in [("patient", "3h"), ("hurried", "5s")] {
        let pod = json!({"spec": {"containers": [{"name": "c", "image": "i"}]}});
        let metadata = json!({"name": name, "annotations": {"oarlock.dev/start-within": within}});
        let spec = json!({"tasks": [{"name": "t", "replicas": 1, "template": pod}]});
        namespace.create(&json!({"apiVersion": kind::JOB.0, "kind": "Job", "metadata": metadata, "spec": spec}));
    }
    let group_of =
        |job: &str| namespace.list(kind::POD_GROUP, "").into_iter().find(|group| name(group).starts_with(job));
    wait_for("the plan to show", || {
        group_of("patient").filter(|it| it["status"].to_string().contains("which saves 75%"))
    });
    wait_for("the deadline", || group_of("hurried").filter(|group| group["status"]["phase"] == "Inqueue"));
    assert_eq!(group_of("patient").unwrap()["status"]["phase"], "Pending");
    std::fs::remove_file(token).unwrap();
}

#[test]
#[ignore = "takes four minutes"]
fn a_thousand_groups_over_ten_thousand_pods_keep_up() {
    let (cluster, prometheus) = (Cluster::private_api(), Prometheus::start(false, "30s"));
    cluster.install_crds(OARLOCK);
    let namespace = cluster.namespace("many");
    (0..1000).for_each(|group| add_group(&namespace, &format!("g{group}")));
    let pods: Vec<_> =
        (0..10_000).map(|pod| add_pod(&namespace, &format!("p{pod}"), &format!("g{}", pod % 1000))).collect();
    let proxy = oarlock_testkit::Proxy::start(namespace.kubeconfig());
    let flags = ["--controllers=energy", "--prometheus-url", &prometheus.url()];
    let _operator = Operator::start(OARLOCK, proxy.kubeconfig(), &flags);
    prometheus.show(&pods.iter().map(|pod| new(pod, 7)).collect::<String>());
    let statuses = || namespace.list(GROUP, "").into_iter().map(|mut group| group["status"].take());
    wait_for("every total", || statuses().all(|status| status["totalEnergy"] == "70.00").then_some(()));

    let counts =
        || (prometheus.queries(), proxy.journal().iter().filter(|call| call.path.ends_with("/status")).count());
    let before = counts();
    let total = || namespace.get(GROUP, "g0").unwrap()["status"]["totalEnergy"].take();
    holds_for(Duration::from_secs(60), "flat counters add nothing", || total() == "70.00");
    let (after, now) = (counts(), Timestamp::now());
    let oldest =
        statuses().filter_map(|status| text(&status["ledger"]["cursor"]).parse::<Timestamp>().ok()).min().unwrap();
    let (queries, writes) = (after.0 - before.0, after.1 - before.1);
    eprintln!(
        "in a minute: {queries} queries, {writes} writes; the oldest total is {:#} old",
        now.duration_since(oldest)
    );
    assert!(queries <= 5.0 && (3000..=5000).contains(&writes));
}
