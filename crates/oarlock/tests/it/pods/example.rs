use super::{Rig, SPARK, assert_has_pi, example};

#[test]
fn gives_pi_on_spark_4_0() {
    check(SPARK);
}

#[test]
#[ignore = "builds another image"]
fn gives_pi_on_spark_3_5() {
    check("3.5.10");
}

#[test]
#[ignore = "builds another image"]
fn gives_pi_on_the_newest_spark() {
    check("4.3.0");
}

fn check(version: &str) {
    let Some(rig) = Rig::start("example", &[]) else { return };
    let image = rig.cluster.spark_image(version);
    rig.namespace.apply(&example().replace(&format!("docker.io/apache/spark:{SPARK}"), &image).replace(SPARK, version));

    let status = rig.wait_for_state("spark-pi", "COMPLETED");
    let log = rig.driver_log("spark-pi");
    assert_has_pi(&log);
    assert!(log.contains(&format!("Running Spark version {version}")), "{log}");
    let executors: Vec<_> = status["executorState"].as_object().unwrap().values().collect();
    assert_eq!(executors, ["COMPLETED", "COMPLETED"]);
    assert_eq!(status["executionAttempts"], 1);
    assert!(status["terminationTime"].is_string());
}
