//! One application with the longest name allowed and every feature on.

use oarlock_testkit::{http_get, kind, wait_for};
use serde_json::{Value, json};

use super::{Rig, busybox, merge};

const NAME: &str = "a-name-of-sixty-three-characters-which-is-as-long-as-they-can-b";
const ODD_TEXTS: [&str; 7] = [
    "two words",
    r#"'single' "double" back\slash"#,
    "line\nspark.probe.injected=1",
    "",
    "; touch /tmp/injected `id` $HOME * #=:!",
    "naïve 船 🚣",
    "--conf",
];

#[test]
fn everything_reaches_real_spark() {
    assert_eq!(NAME.len(), 63);
    let Some(rig) = Rig::start("features", &["--ingress-url-format", "spark.test/{{$appName}}"]) else { return };
    rig.namespace.kubectl(&["create", "secret", "generic", "hush", "--from-literal=key=from the Secret"]);
    rig.namespace.kubectl(&["create", "configmap", "settings", "--from-literal=key=from the ConfigMap"]);
    rig.namespace.create(&rig.python_app(NAME, include_str!("probe.py"), spec()));
    let status = rig.wait_for_state(NAME, "RUNNING");

    for executor in wait_for_executors(&rig, 2) {
        check_memory_limit(&rig, &executor);
        shell(&rig, &executor, "executor", "touch /tmp/go");
    }
    wait_for_executors(&rig, 0);
    check_report(&rig.driver_log(NAME));
    check_ui(&rig, &status["driverInfo"]);

    shell(&rig, &format!("{NAME}-driver"), "driver", "test ! -e /tmp/injected && touch /tmp/go");
    assert_eq!(rig.wait_for_state(NAME, "COMPLETED")["executionAttempts"], 1);
}

fn spec() -> Value {
    let mut spec = json!({
        "arguments": odd_texts_and("$(PROBE_ROLE) $$(PROBE_ROLE) $(UNSET)"),
        "sparkConf": odd_conf(),
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "dynamicAllocation": {"enabled": true, "minExecutors": 0, "initialExecutors": 0, "maxExecutors": 2},
        "monitoring": {"exposeDriverMetrics": true, "exposeExecutorMetrics": true,
                       "prometheus": {"jmxExporterJar": "/opt/spark/jars/lab.jar"}},
        "driverIngressOptions": [{"servicePort": 8888, "servicePortName": "extra", "ingressURLFormat": "extra.test"}],
        "driver": role("driver"),
        "executor": role("executor"),
    });
    let scale_down_soon = json!({"spark.dynamicAllocation.executorIdleTimeout": "2s"});
    merge(&mut spec, json!({"sparkConf": scale_down_soon, "executor": {"memoryLimit": "2g"}}));
    spec
}

fn odd_texts_and(one_more: &str) -> Vec<&str> {
    [&ODD_TEXTS[..], &[one_more]].concat()
}

fn odd_conf() -> Value {
    let values = odd_texts_and("$(PROBE_ROLE)").into_iter();
    values.enumerate().map(|(index, text)| (format!("spark.probe.{index}"), text)).collect()
}

fn role(name: &str) -> Value {
    let mounts = json!([{"name": "scratch", "mountPath": "/scratch"}]);
    let with_scratch = |mut container: Value| {
        container["volumeMounts"] = mounts.clone();
        container
    };
    json!({
        "env": [{"name": "PROBE_ROLE", "value": name}, {"name": "PROBE_ODD", "value": ODD_TEXTS.join("|")}],
        "envFrom": [{"prefix": "PROBE_", "configMapRef": {"name": "settings"}}],
        "envSecretKeyRefs": {"PROBE_SECRET": {"name": "hush", "key": "key"}},
        "secrets": [{"name": "hush", "path": "/secret", "secretType": "Generic"}],
        "configMaps": [{"name": "settings", "path": "/settings"}],
        "volumeMounts": mounts,
        "initContainers": [with_scratch(busybox("init", &format!("printf {name} >/scratch/init")))],
        "sidecars": [with_scratch(busybox("side", &format!("printf {name} >/scratch/sidecar; trap exit TERM; sleep 999 & wait")))],
    })
}

fn check_report(log: &str) {
    let report = log.lines().find_map(|line| line.strip_prefix("REPORT ")).unwrap_or_else(|| panic!("{log}"));
    let report: Value = serde_json::from_str(report).unwrap();
    // The kubelet expands variables in arguments, as it does under Kubeflow's operator.
    assert_eq!(report["arguments"], json!(odd_texts_and("driver $(PROBE_ROLE) $(UNSET)")));
    assert_eq!(report["conf"], odd_conf());

    let given = |role| {
        json!({
            "env": {"PROBE_ROLE": role, "PROBE_ODD": ODD_TEXTS.join("|"),
                    "PROBE_key": "from the ConfigMap", "PROBE_SECRET": "from the Secret"},
            "files": {"/secret/key": "from the Secret", "/settings/key": "from the ConfigMap",
                      "/scratch/init": role, "/scratch/sidecar": role},
        })
    };
    assert_eq!(report["driver"], given("driver"));
    assert_eq!(report["executors"], json!([given("executor"), given("executor")]));
    assert!(log.contains("lab.Agent got port 8090"), "{log}");
}

/// Asks the kernel, since a pod's spec shows only what was requested.
fn check_memory_limit(rig: &Rig, executor: &str) {
    let read = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes";
    wait_for(&format!("{executor} to be limited to 2 GiB"), || {
        (shell(rig, executor, "executor", read).trim().parse() == Ok(2_u64 << 30)).then_some(())
    });
}

fn check_ui(rig: &Rig, driver_info: &Value) {
    let ui = rig.cluster.forward(driver_info["webUIAddress"].as_str().unwrap());
    let (code, applications) = wait_for("the UI to answer", || http_get(ui.address, "/api/v1/applications"));
    assert!(code == 200 && applications.contains(NAME), "{code} {applications}");

    let ingresses = rig.namespace.list(("networking.k8s.io/v1", "Ingress"), "");
    assert_eq!(ingresses.len(), 2);
    for ingress in ingresses {
        let service = &ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"];
        assert!(rig.namespace.get(kind::SERVICE, service.as_str().unwrap()).is_some(), "{ingress:#}");
    }
}

/// The names of the executors, once there are exactly that many and all of them run.
fn wait_for_executors(rig: &Rig, count: usize) -> Vec<String> {
    wait_for(&format!("{count} running executors"), || {
        rig.wait_for_state(NAME, "RUNNING");
        let pods = rig.namespace.list(kind::POD, "spark-role=executor");
        let settled = pods.len() == count && pods.iter().all(|pod| pod["status"]["phase"] == "Running");
        settled.then(|| pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect())
    })
}

fn shell(rig: &Rig, pod: &str, role: &str, script: &str) -> String {
    rig.namespace.kubectl(&["exec", pod, "--container", &format!("spark-kubernetes-{role}"), "--", "sh", "-c", script])
}
