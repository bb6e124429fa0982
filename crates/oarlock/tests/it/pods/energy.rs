//! The estimate, for a real Spark run.

use jiff::Timestamp;
use oarlock_core::object::text;
use oarlock_testkit::kind;
use serde_json::{Value, json};

use super::Rig;

#[test]
fn a_spark_run_ends_with_a_modelled_figure_that_follows_the_formula() {
    let Some(rig) = Rig::start("joules", &["--energy-model=aws", "--energy-interval=1s"]) else { return };
    let script = "from pyspark import SparkContext\nprint(SparkContext().parallelize(range(9)).sum())";
    rig.namespace.create(&rig.python_app("sum", script, json!({"executor": {"deleteOnTermination": false}})));
    rig.wait_for_state("sum", "COMPLETED");

    let joules = |pod: Value| {
        let pod = rig.namespace.wait_until(kind::POD, text(&pod["metadata"]["name"]), "has ended", |it| {
            it["status"]["phase"] != "Running"
        });
        let time = |name| {
            text(&pod["status"]["containerStatuses"][0]["state"]["terminated"][name]).parse::<Timestamp>().unwrap()
        };
        let mebibytes: f64 = text(&pod["spec"]["containers"][0]["resources"]["requests"]["memory"])
            .trim_end_matches("Mi")
            .parse()
            .unwrap();
        let watts = 0.1 * (0.74 + 0.5 * (3.5 - 0.74)) + 0.392 * mebibytes * 1_048_576.0 / 1e9;
        watts * time("finishedAt").duration_since(time("startedAt")).as_secs_f64()
    };
    let expected: f64 = rig.namespace.list(kind::POD, "spark-role").into_iter().map(joules).sum();
    // A pod counts until the kubelet reports its end, which can be a few seconds late.
    let app = rig.namespace.wait_until(kind::SPARK_APPLICATION, "sum", &format!("shows {expected} J"), |app| {
        let shown = text(&app["metadata"]["annotations"]["oarlock.dev/energy-joules"]).parse::<f64>();
        shown.is_ok_and(|shown| (expected - 0.01..expected + 5.0).contains(&shown))
    });
    assert_eq!(app["metadata"]["annotations"]["oarlock.dev/energy-source"], "modelled");
    assert_eq!(app["status"]["runNumber"], 1);
}
