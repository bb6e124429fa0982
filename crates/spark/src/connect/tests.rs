//! Each test lets the planner make its objects, changes something, and looks at the next plans.

use oarlock_core::fixture::Fixture;
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Object, Refusal, Timestamp, Verb, patch};
use serde_json::{Value, json};

use super::*;
use crate::settings::Settings;

const CREATES: &str = "create ConfigMap c-conf; create Service c-server; create Pod c-server";

fn manifest(changes: &Value) -> Value {
    let mut connect = json!({
        "apiVersion": KIND.api_version, "kind": KIND.name,
        "metadata": {"name": "c", "namespace": "ns", "uid": "connect"},
        "spec": {"sparkVersion": "4.0.1", "image": "spark", "server": {}, "executor": {"instances": 1}},
    });
    patch::apply(&mut connect, changes);
    connect
}

#[derive(Default)]
struct World {
    objects: Vec<Value>,
    second: i64,
    settings: Settings,
    refusal: Option<Refusal>,
    wake_at: Option<i64>,
}

impl World {
    fn new(spec: Value) -> Self {
        Self { objects: vec![manifest(&json!({"spec": spec}))], ..Self::default() }
    }

    fn ready(spec: Value) -> Self {
        let mut world = Self::new(spec);
        world.step();
        world.edit("Pod", json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}));
        assert_eq!(world.step(), "Ready UpToDate");
        world
    }

    fn get(&mut self, kind: &str) -> &mut Value {
        self.objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    fn edit(&mut self, kind: &str, changes: Value) {
        patch::apply(self.get(kind), &changes);
    }

    fn edit_spec(&mut self, changes: Value) {
        self.edit(KIND.name, json!({"spec": changes}));
    }

    fn message(&mut self, condition: &str) -> String {
        let conditions = items(&self.get(KIND.name)["status"]["conditions"]);
        text(&conditions.iter().find(|found| found["type"] == condition).unwrap()["message"]).to_owned()
    }

    /// Carries out one plan, and returns its writes. A status shows its state and the reason of `UpToDate`.
    fn step(&mut self) -> String {
        let mut cluster = Fixture::new(ConnectPlanner::new(self.settings.clone()));
        self.objects.iter().for_each(|object| cluster.insert(object));
        cluster.outcomes.refusals.extend(self.refusal.clone());
        let plan = cluster.plan(&Key::new("ns", "c"), Timestamp::from_second(self.second).unwrap()).unwrap();
        self.wake_at = plan.wake_at.map(Timestamp::as_second);
        let mut writes = Vec::new();
        for request in plan.requests() {
            let (kind, name) = (request.target.kind.name, &*request.target.key.name);
            let at =
                self.objects.iter().position(|object| object["kind"] == kind && object["metadata"]["name"] == name);
            writes.push(match &request.verb {
                Verb::Status { status, .. } => {
                    format!("{} {}", text(&status["state"]), text(&status["conditions"][1]["reason"]))
                }
                verb => format!("{} {kind} {name}", verb.name()),
            });
            match (&request.verb, at) {
                (Verb::Status { status, .. }, Some(at)) => self.objects[at]["status"] = status.clone(),
                (Verb::Create(body), None) => self.objects.push(body.clone()),
                (Verb::Patch(changes), Some(at)) => patch::apply(&mut self.objects[at], changes),
                (Verb::Delete { .. }, Some(at)) => drop(self.objects.remove(at)),
                _ => panic!("the server would refuse to {request}"),
            }
        }
        writes.join("; ")
    }

    fn args(&mut self) -> Vec<String> {
        items(&self.get("Pod")["spec"]["containers"][0]["args"]).iter().map(|arg| text(arg).to_owned()).collect()
    }
}

#[test]
fn a_server_is_made_and_reported() {
    let mut world = World::new(json!({}));
    assert_eq!(world.step(), format!("NotReady UpToDate; {CREATES}"));
    assert_eq!(world.step(), "");

    let waiting =
        json!({"name": "spark-kubernetes-driver", "state": {"waiting": {"reason": "ErrImagePull", "message": "no"}}});
    world.edit("Pod", json!({"status": {"podIP": "10.0.0.1", "containerStatuses": [waiting]}}));
    for (name, phase) in [("a", "Running"), ("b", "Running"), ("c", "Pending")] {
        let labels = json!({crate::labels::LAUNCHED_BY: "true", NAME_LABEL: "c", "spark-role": "executor"});
        let metadata = json!({"name": name, "namespace": "ns", "labels": labels});
        world
            .objects
            .push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": phase}}));
    }
    assert_eq!(world.step(), "NotReady UpToDate");
    assert!(world.message("ServerPodReady").ends_with("ErrImagePull: container spark-kubernetes-driver: no"));
    let status = &world.get(KIND.name)["status"];
    assert_eq!(status["executors"], json!({"running": 2, "pending": 1}));
    assert_eq!(status["server"], json!({"podName": "c-server", "podIp": "10.0.0.1", "serviceName": "c-server"}));
}

#[test]
fn only_an_edit_that_reaches_the_pods_replaces_the_server() {
    let replaced = "NotReady Replacing; patch ConfigMap c-conf; delete Pod c-server";
    let cases = [
        (json!({"spec": {"sparkVersion": "4.1.0"}}), replaced),
        (json!({"spec": {"executor": {"instances": 0}}}), replaced),
        (json!({"spec": {"sparkConf": {"spark.a": ""}}}), replaced),
        (json!({"spec": {"executor": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}}), replaced),
        (
            json!({"spec": {"sparkConf": {}, "dynamicAllocation": {"enabled": false}, "server": {"template": {"metadata": {}}}}}),
            "",
        ),
        (json!({"metadata": {"labels": {"a": "b"}, "generation": 7}}), ""),
        (json!({"spec": {"server": {"service": {"spec": {"type": "NodePort"}}}}}), "patch Service c-server"),
        (json!({"spec": {"server": {"memory": "1.5g"}}}), "Ready InvalidSpec"),
    ];
    for (changes, expected) in cases {
        let mut world = World::ready(json!({}));
        world.edit(KIND.name, changes.clone());
        assert_eq!(world.step(), expected, "{changes}");
        assert_eq!(world.step(), if expected == replaced { "NotReady UpToDate; create Pod c-server" } else { "" });
        assert_eq!(world.step(), "");
    }
}

#[test]
fn a_stale_view_deletes_nothing_new() {
    let mut world = World::ready(json!({}));
    let stale = world.get(KIND.name).clone();
    world.edit_spec(json!({"server": {"service": {"metadata": {"name": "front"}}}}));
    let renamed = "patch ConfigMap c-conf; create Service front; delete Service c-server; delete Pod c-server";
    assert_eq!(world.step(), format!("NotReady Replacing; {renamed}"));
    world.step();
    *world.get(KIND.name) = stale;
    assert_eq!(world.step(), "NotReady UpToDate; create Service c-server");
}

#[test]
fn a_service_loses_what_the_spec_drops_and_keeps_what_others_added() {
    let service = json!({"metadata": {"annotations": {"mine": "1"}}, "spec": {"type": "LoadBalancer"}});
    let mut world = World::ready(json!({"server": {"service": service}}));
    world.edit("Service", json!({"metadata": {"annotations": {"theirs": "2"}}, "spec": {"clusterIP": "10.1.1.1"}}));
    world.edit_spec(json!({"server": {"service": null}}));
    assert_eq!(world.step(), "patch Service c-server");
    let Value::Object(service) = world.get("Service") else { panic!() };
    let (annotations, spec) = (&service["metadata"]["annotations"], &service["spec"]);
    let found = json!([annotations["mine"], annotations["theirs"], spec["type"], spec["clusterIP"]]);
    assert_eq!(found, json!([null, "2", null, "10.1.1.1"]));
}

#[test]
fn a_pod_that_ends_is_replaced_after_a_growing_wait() {
    let mut world = World::ready(json!({}));
    for (ends, retry) in [(10, 15), (20, 30), (600, 605)] {
        world.second = ends;
        world.edit("Pod", json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "no disk"}}));
        assert_eq!(world.step(), "NotReady BackOff; patch ConfigMap c-conf");
        assert!(world.message("ServerPodReady").ends_with("Evicted: no disk"));
        world.second = retry - 1;
        assert_eq!((world.step(), world.wake_at), (String::new(), Some(retry)));
        world.second = retry;
        assert_eq!(world.step(), "NotReady Replacing; delete Pod c-server");
        assert_eq!(world.step(), "NotReady UpToDate; create Pod c-server");
    }
}

#[test]
fn what_was_deleted_is_made_again() {
    let mut world = World::ready(json!({}));
    world.edit("Pod", json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:30Z"}}));
    assert_eq!(world.step(), "NotReady Replacing");
    world.objects.truncate(1);
    assert_eq!(world.step(), format!("NotReady UpToDate; {CREATES}"));
}

#[test]
fn kubeflows_server_carries_on() {
    let mut world = World::ready(json!({}));
    world.edit(KIND.name, json!({"status": {"run": null, "fingerprint": null}}));
    for kind in ["Pod", "ConfigMap", "Service"] {
        world.edit(kind, json!({"metadata": {"annotations": null, "labels": {"oarlock.dev/managed": null}}}));
    }
    world.edit("Service", json!({"spec": {"selector": {"spark-version": "4.0.1"}}}));
    assert_eq!(world.step(), "Ready UpToDate; patch ConfigMap c-conf; patch Service c-server");
    assert_eq!(world.step(), "");
    assert_eq!(world.get("Service")["spec"]["selector"].get("spark-version"), None);
    world.edit_spec(json!({"image": "newer"}));
    assert!(world.step().ends_with("delete Pod c-server"));
}

#[test]
fn whatever_holds_the_server_up_is_named() {
    for (kind, name) in [("Pod", "c-server"), ("Service", "c-server"), ("ConfigMap", "c-conf")] {
        let mut world = World::new(json!({}));
        world.objects.push(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "ns"}}));
        assert_eq!((&*world.step(), world.wake_at), ("NotReady NameTaken", Some(30)));
        assert!(world.message("UpToDate").starts_with(&format!("{kind} ns/{name} belongs to someone else")));
    }
    let mut world = World::ready(json!({"sparkConf": {"spark.driver.port": "1"}}));
    assert!(world.message("FieldsIgnored").contains("spark.driver.port"));
    assert_eq!(World::new(json!({"image": null})).step(), "Failed InvalidSpec");

    let mut world = World::new(json!({}));
    let target = oarlock_core::Ref { kind: oarlock_core::kind::POD, key: Key::new("ns", "c-server") };
    let (message, retry_at) = ("exceeded quota".to_owned(), Timestamp::UNIX_EPOCH);
    world.refusal = Some(Refusal { target, verb: "create", attempt: String::new(), code: 403, message, retry_at });
    assert_eq!(world.step(), format!("NotReady Refused; {CREATES}"));
    assert!(world.message("ServerPodReady").contains("exceeded quota"));
}

#[test]
fn each_property_is_one_argument_in_order_of_precedence() {
    let text = "-Da=\"b c\"; `reboot` 'é'\n";
    let conf = json!({"spark.text": text, "spark.executor.instances": "9", "spark.mine": "1", "spark.ruled": "1"});
    let mut world = World::new(
        json!({"sparkConf": conf, "hadoopConf": {"a": "1", "spark.hadoop.b": "2"}, "server": {"memory": "1gb"}}),
    );
    let policy = &mut world.settings.policy;
    policy.defaults.spark_conf.extend(["spark.mine", "spark.unset"].map(|key| (key.to_owned(), "0".to_owned())));
    policy.enforced.spark_conf.insert("spark.ruled".to_owned(), "2".to_owned());
    world.step();
    let args = world.args();
    let expected = "executor.instances=1 mine=1 unset=0 ruled=2 hadoop.a=1 hadoop.b=2 driver.memory=1024m";
    for property in expected.split(' ').chain([&*format!("text={text}")]) {
        assert!(args.windows(2).any(|pair| pair == ["--conf", &format!("spark.{property}")]), "{property}: {args:?}");
    }
}

#[test]
fn the_probe_and_the_service_follow_the_servers_port() {
    let mut world = World::ready(json!({"sparkConf": {"spark.connect.grpc.binding.port": "9000"}}));
    assert_eq!(world.get("Pod")["spec"]["containers"][0]["readinessProbe"]["tcpSocket"]["port"], 9000);
    let port = &world.get("Service")["spec"]["ports"][3];
    assert_eq!(json!([port["port"], port["targetPort"]]), json!([15002, 9000]));
}

#[test]
fn the_template_keeps_what_it_says() {
    let own =
        json!({"name": "spark-kubernetes-driver", "image": "mine", "readinessProbe": {"exec": {}}, "newField": 1});
    let template =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "side", "image": "car"}, own]}});
    let mut world = World::ready(json!({"server": {"template": template}}));
    let pod = world.get("Pod");
    assert_eq!(pod["metadata"]["labels"]["a"], "b");
    assert_eq!(pod["spec"]["containers"][0], template["spec"]["containers"][0]);
    for (field, value) in own.as_object().unwrap() {
        assert_eq!(&pod["spec"]["containers"][1][field], value);
    }
}

#[test]
fn problems_name_the_field() {
    let allocation = |counts| json!({"spec": {"dynamicAllocation": counts}});
    let server = |server| json!({"spec": {"server": server}});
    let container = |container| server(json!({"template": {"spec": {"containers": [container]}}}));
    let cases = [
        (json!({"metadata": {"name": "a".repeat(56)}}), ""),
        (json!({"metadata": {"name": "a".repeat(57)}}), "Error metadata.name"),
        (json!({"spec": {"image": null}}), "Error spec.image"),
        (json!({"spec": {"sparkVersion": ""}}), "Error spec.sparkVersion"),
        (json!({"spec": {"executor": {"memory": "1Gi"}}}), "Error spec.executor.memory"),
        (json!({"spec": {"sparkConf": {"spark.master": "local"}}}), r#"Error spec.sparkConf["spark.master"]"#),
        (json!({"spec": {"sparkConf": {"spark.kubernetes.namespace": "ns"}}}), ""),
        (
            json!({"spec": {"sparkConf": {"spark.kubernetes.namespace": "x"}}}),
            r#"Error spec.sparkConf["spark.kubernetes.namespace"]"#,
        ),
        (json!({"spec": {"sparkConf": {"spark.driver.port": "1"}}}), r#"Warning spec.sparkConf["spark.driver.port"]"#),
        (json!({"spec": {"hadoopConf": {"key": "${SECRET}"}}}), "Warning spec.hadoopConf.key"),
        (json!({"spec": {"hadoopConf": {"a=b": "c"}}}), r#"Error spec.hadoopConf["a=b"]"#),
        (allocation(json!({"enabled": true, "minExecutors": 2, "initialExecutors": 2, "maxExecutors": 2})), ""),
        (
            allocation(json!({"enabled": true, "minExecutors": 3, "maxExecutors": 2})),
            "Error spec.dynamicAllocation.minExecutors",
        ),
        (allocation(json!({"enabled": true, "maxExecutors": -1})), "Error spec.dynamicAllocation.maxExecutors"),
        (server(json!({"service": {"metadata": {"name": "A"}}})), "Error spec.server.service.metadata.name"),
        (server(json!({"service": {"spec": {"ports": [{"port": 1}]}}})), "Warning spec.server.service.spec.ports"),
        (server(json!({"template": {"spec": "x"}})), "Error spec.server.template.spec"),
        (container(json!("x")), "Error spec.server.template.spec.containers[0]"),
        (container(json!({"name": "a", "env": {}})), "Error spec.server.template.spec.containers[0].env"),
        (container(json!({"name": "a", "args": ["b"]})), "Warning spec.server.template.spec.containers[0].args"),
    ];
    for (changes, expected) in cases {
        let problems = validate(&Object::decode(&manifest(&changes)).unwrap());
        let found: Vec<_> =
            problems.iter().map(|problem| format!("{:?} {}", problem.severity, problem.field)).collect();
        assert_eq!(found.join(", "), expected, "{changes}");
    }
}
