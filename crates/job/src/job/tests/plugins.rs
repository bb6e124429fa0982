use oarlock_core::object::items;

use super::*;

fn with_plugins(plugins: &str, tasks: [&str; 2]) -> Story<JobPlanner> {
    let template = |name| format!("{{spec: {{initContainers: [{{name: init}}], containers: [{{name: {name}}}]}}}}");
    let [first, second] = tasks.map(|name| format!("name: {name}, template: {}", template(name)));
    admitted(&format!("{{plugins: {plugins}, tasks: [{{{first}, replicas: 1}}, {{{second}, replicas: 2}}]}}"))
}

/// The variables with plain values, as `NAME=value`.
fn env(story: &Story<JobPlanner>, pod: &str, list: &str) -> String {
    let variables =
        items(&story.get(kind::POD, pod)["spec"][list][0]["env"]).iter().filter(|it| it["value"].is_string());
    variables.map(|it| format!("{}={}", text(&it["name"]), text(&it["value"]))).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_framework_gets_its_variables() {
    let torch = "MASTER_ADDR=j-master-0.j MASTER_PORT=23456 WORLD_SIZE=3";
    let tensorflow = r#"TF_CONFIG={"cluster":{"ps":["j-master-0.j:1"],"worker":["j-worker-0.j:1","j-worker-1.j:1"]},"task":{"index":1,"type":"worker"}}"#;
    let cases = [
        ("{env: []}", "j-worker-1", "containers", "VK_TASK_INDEX=1 VC_TASK_INDEX=1"),
        ("{env: []}", "j-worker-1", "initContainers", "VK_TASK_INDEX=1 VC_TASK_INDEX=1"),
        ("{mpi: []}", "j-master-0", "containers", "MPI_HOST=j-worker-0.j,j-worker-1.j"),
        ("{mpi: []}", "j-worker-0", "containers", ""),
        ("{pytorch: []}", "j-master-0", "containers", &format!("{torch} RANK=0")),
        ("{pytorch: []}", "j-worker-1", "containers", &format!("{torch} RANK=2")),
        ("{pytorch: [--master=absent]}", "j-worker-1", "containers", ""),
        ("{tensorflow: [--ps=master, -port, '1']}", "j-worker-1", "containers", tensorflow),
    ];
    for (plugins, pod, list, expected) in cases {
        assert_eq!(env(&with_plugins(plugins, ["master", "worker"]), pod, list), expected, "{plugins}");
    }
    let story = with_plugins("{hcclrank: [], pytorch: [--wait-master-enabled]}", ["master", "worker"]);
    let pod = story.get(kind::POD, "j-worker-1");
    assert_eq!(pod["metadata"]["annotations"]["hccl/rankIndex"], "2");
    assert_eq!(
        [&pod["spec"]["initContainers"][1]["name"], &pod["spec"]["containers"][0]["ports"][0]["name"]],
        ["wait-for-master", "pytorchjob-port"]
    );
}

#[test]
fn svc_names_the_hosts_and_lets_spark_executors_in() {
    let story = with_plugins("{svc: [--publish-not-ready-addresses]}", ["ps", "my-worker"]);
    let data = &story.get(kind::CONFIG_MAP, "j-svc")["data"];
    let expected = ["j-my-worker-0.j\nj-my-worker-1.j", "j-my-worker-0.j,j-my-worker-1.j", "2"];
    assert_eq!([&data["my_worker.host"], &data["VC_MY_WORKER_HOSTS"], &data["VC_MY_WORKER_NUM"]], expected);
    let pod = &story.get(kind::POD, "j-ps-0")["spec"];
    assert_eq!(
        [&pod["hostname"], &pod["subdomain"], &pod["initContainers"][0]["volumeMounts"][0]["mountPath"]],
        ["j-ps-0", "j", "/etc/volcano"]
    );
    assert_eq!(story.get(kind::SERVICE, "j")["spec"]["publishNotReadyAddresses"], true);
    let from = &story.get(kind::NETWORK_POLICY, "j")["spec"]["ingress"][0]["from"];
    assert_eq!(from[1], json!({"podSelector": {"matchLabels": {"spark-role": "executor"}}}));
    assert_eq!(with_plugins("{svc: [--disable-network-policy=true]}", ["a", "b"]).names(kind::NETWORK_POLICY), "");
}

#[test]
fn ssh_takes_given_keys_a_port_and_a_path() {
    let story = with_plugins(
        "{ssh: [--ssh-private-key=secret, --ssh-public-key=public, --ssh-port=2222, --ssh-key-file-path=/home/u/.ssh]}",
        ["a", "b"],
    );
    let files = &story.get(kind::SECRET, "j-ssh")["stringData"];
    assert_eq!([&files["id_rsa"], &files["authorized_keys"]], ["secret", "public"]);
    assert!(text(&files["config"]).contains("Host j-b-1\n  HostName j-b-1.j\n  Port 2222\n"));
    let pod = &story.get(kind::POD, "j-a-0")["spec"];
    assert_eq!(
        (&pod["volumes"][0]["secret"]["defaultMode"], &pod["containers"][0]["volumeMounts"][0]["mountPath"]),
        (&json!(0o644), &json!("/home/u/.ssh"))
    );
}

#[test]
fn ray_starts_its_head_and_workers() {
    let story = with_plugins("{ray: [--port=1]}", ["head", "worker"]);
    let command = |pod| text(&story.get(kind::POD, pod)["spec"]["containers"][0]["command"][2]);
    let head = "ray start --head --block --dashboard-host=0.0.0.0 --port=1 --dashboard-port=8265 --ray-client-server-port=10001";
    assert_eq!([command("j-head-0"), command("j-worker-1")], [head, "ray start --block --address=j-head-0.j:1"]);
    assert_eq!(story.names(kind::SERVICE), "j j-head-svc");
}
