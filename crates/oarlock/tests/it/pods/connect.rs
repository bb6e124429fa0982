use std::fs;

use oarlock_core::object::text;
use oarlock_testkit::{checkout, installed, kind};

use super::{Rig, SPARK};

const QUERY: &str = "import sys; from pyspark.sql import SparkSession
print(SparkSession.builder.remote(sys.argv[1]).getOrCreate().range(101).selectExpr('sum(id)').first()[0])";

#[test]
fn a_stock_client_queries_the_example_server() {
    let Some(rig) = Rig::start("connect", &[]) else { return };
    let example = fs::read_to_string(checkout().join("examples/spark-connect.yaml")).unwrap();
    rig.namespace.apply(&example.replace(&format!("docker.io/apache/spark:{SPARK}"), &rig.cluster.spark_image(SPARK)));
    let python = installed("pyspark").join("python");
    rig.namespace.wait_until(kind::SPARK_CONNECT, "sql", "is ready, with its executor", |connect| {
        connect["status"]["state"] == "Ready" && connect["status"]["executors"]["running"] == 1
    });

    let service = rig.namespace.get(kind::SERVICE, "sql-server").unwrap();
    let address = format!("sc://{}:15002", text(&service["spec"]["clusterIP"]));
    let output = rig.cluster.command(python).args(["-c", QUERY, &address]).env("no_grpc_proxy", "*").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "5050\n", "{}", String::from_utf8_lossy(&output.stderr));
}
