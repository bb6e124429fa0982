//! What a pod requests for a given heap.

use oarlock_core::object::text;
use serde_json::{Value, json};

use crate::built::{Case, check, yaml};

/// In MiB, for the driver and for an executor.
#[track_caller]
fn requests(is_python: bool, conf: &Value) -> [u64; 2] {
    let file = if is_python { "local:///pi.py" } else { "local:///pi.jar" };
    let view = Case::patched(&json!({"spec": {"mainApplicationFile": file, "sparkConf": conf}})).view();
    ["driver", "executor"].map(|role| {
        let resources = &view[role]["spark"]["resources"];
        assert_eq!(resources["requests"]["memory"], resources["limits"]["memory"]);
        text(&resources["requests"]["memory"]).strip_suffix("Mi").unwrap().parse().unwrap()
    })
}

#[test]
fn a_pod_requests_its_heap_and_its_overhead() {
    let off_heap = "spark.memory.offHeap.size: 10m, spark.executor.pyspark.memory: 100m, spark.executor.memory: 2gb";
    let cases = [
        (false, "", [1408, 1408]),
        (true, "", [1433, 1433]),
        (false, "spark.driver.memory: 512m, spark.executor.memory: 5000m", [896, 5500]),
        (false, "spark.driver.memory: 3849m, spark.executor.memory: 3850m", [4233, 4235]),
        (false, "spark.driver.memoryOverhead: '100', spark.executor.memoryOverhead: '0'", [1124, 1024]),
        (
            false,
            "spark.driver.memory: 4g, spark.executor.memory: 4g, spark.driver.memoryOverheadFactor: '0.25', spark.kubernetes.memoryOverheadFactor: '0.3'",
            [5120, 5324],
        ),
        (true, "spark.driver.minMemoryOverhead: 500m", [1524, 1433]),
        (true, &format!("{off_heap}, spark.memory.offHeap.enabled: 'true'"), [1433, 2977]),
        (true, off_heap, [1433, 2967]),
        (false, off_heap, [1408, 2432]),
    ];
    for (is_python, conf, expected) in cases {
        assert_eq!(requests(is_python, &yaml(&format!("{{{conf}}}"))), expected, "{conf}");
    }
}

#[test]
fn a_heap_that_the_jvm_would_misread_is_respelled() {
    for (written, passed) in [("2g", "2g"), ("600M", "600M"), ("2gb", "2048m"), ("600", "600m"), (" 1g", "1024m")] {
        check(&format!("{{driver: {{memory: '{written}'}}}}"), &format!("{{conf: {{spark.driver.memory: {passed}}}}}"));
    }
}

#[test]
fn requests_obey_their_laws_for_any_heap_and_spelling() {
    let mut random = fastrand::Rng::with_seed(0x0a_210c);
    for _ in 0..300 {
        let (heap, sixty_fourths, python) = (random.u64(1..1 << 22), random.u64(0..=128), random.u64(0..4096));
        let spellings = [
            format!("{heap}"),
            format!("{heap}m"),
            format!("{heap}MB"),
            format!("{}k", heap * 1024 + random.u64(0..1024)),
        ];
        let mut conf = json!({
            "spark.driver.memory": spellings[random.usize(0..4)],
            "spark.executor.memory": spellings[random.usize(0..4)],
            // A multiple of 1/64 is exact in floating point, so whole numbers can say what the product must be.
            "spark.kubernetes.memoryOverheadFactor": (sixty_fourths as f64 / 64.0).to_string(),
            "spark.executor.pyspark.memory": format!("{python}m"),
        });
        let is_python = random.bool();
        let [driver, executor] = requests(is_python, &conf);
        assert_eq!(driver, heap + (heap * sixty_fourths / 64).max(384), "{conf}");
        assert_eq!(executor - driver, if is_python { python } else { 0 }, "{conf}");

        let overhead = random.u64(0..10_000);
        conf["spark.driver.memoryOverhead"] = overhead.to_string().into();
        assert_eq!(requests(is_python, &conf), [heap + overhead, executor], "{conf}");
    }
}
