use oarlock_core::fixture::Fixture;
use oarlock_core::object::{items, text};
use oarlock_core::{Key, Kind, Object, Ref, SignedDuration, Timestamp, kind};
use serde_json::{Value, json};

use crate::{CLUSTER_DOMAIN, Cluster, ClusterPlanner, KIND, objects, validate};

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn named(kind: &'static Kind, name: &str) -> Ref {
    Ref { kind, key: Key::new("ns", name) }
}

fn cluster(spec: &str) -> Value {
    let metadata = json!({"namespace": "ns", "name": "g", "uid": "g-uid"});
    json!({"apiVersion": KIND.api_version, "kind": KIND.name, "metadata": metadata, "spec": yaml(spec)})
}

fn rendered(spec: &str, kind: &str, name: &str) -> Value {
    let all = objects(&Object::decode(&cluster(spec)).unwrap());
    all.into_iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
}

struct Site {
    objects: Fixture<ClusterPlanner>,
    pods_made: u32,
    now: Timestamp,
}

impl Site {
    fn new(spec: &str) -> Self {
        let mut objects = Fixture::new(ClusterPlanner { cluster_domain: CLUSTER_DOMAIN.into() });
        objects.insert(&cluster(spec));
        Self { objects, pods_made: 0, now: Timestamp::UNIX_EPOCH }
    }

    fn running(spec: &str) -> Self {
        let mut site = Self::new(spec);
        assert_eq!(site.run(), "Ready: a session can connect");
        site
    }

    fn status(&self) -> &Value {
        &self.objects.get(&named(KIND, "g")).unwrap()["status"]
    }

    /// Returns what `Ready` says.
    fn plan(&mut self) -> String {
        self.objects.settle(&Key::new("ns", "g"), self.now);
        let ready = &self.status()["conditions"][0];
        format!("{}: {}", text(&ready["reason"]), text(&ready["message"]))
    }

    /// Plays Kubernetes' controllers between plans.
    fn run(&mut self) -> String {
        for _ in 0..6 {
            self.plan();
            let workloads = self.objects.all(kind::DEPLOYMENT).chain(self.objects.all(kind::STATEFUL_SET));
            let workloads: Vec<_> = workloads.cloned().collect();
            let has_owner = |pod: &&Value| {
                let owner = &pod["metadata"]["ownerReferences"][0]["uid"];
                owner.is_null() || workloads.iter().any(|it| it["metadata"]["uid"] == *owner)
            };
            let orphans: Vec<_> = self.objects.all(kind::POD).filter(|pod| !has_owner(pod)).cloned().collect();
            orphans.iter().for_each(|pod| self.objects.remove(&named(kind::POD, text(&pod["metadata"]["name"]))));
            workloads.iter().for_each(|workload| self.start_pods(workload));
        }
        self.plan()
    }

    fn start_pods(&mut self, workload: &Value) {
        for index in 0..workload["spec"]["replicas"].as_u64().unwrap_or(0) {
            let target = named(kind::POD, &format!("{}-{index}", text(&workload["metadata"]["name"])));
            if self.objects.get(&target).is_none() {
                self.pods_made += 1;
                self.objects.store(target.clone(), workload["spec"]["template"].clone());
                let metadata = json!({
                    "namespace": "ns", "name": &*target.key.name, "uid": format!("pod-{}", self.pods_made),
                    "ownerReferences": [{"uid": workload["metadata"]["uid"]}],
                });
                let status = yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}");
                self.objects.patch(&target, &json!({"metadata": metadata, "status": status}));
            }
        }
    }

    fn pod_uid(&self, name: &str) -> Value {
        self.objects.get(&named(kind::POD, name)).unwrap()["metadata"]["uid"].clone()
    }

    fn restart(&mut self, pod: &str, container: &str) {
        let status = json!({"containerStatuses": [{"name": container, "restartCount": 1}]});
        self.objects.patch(&named(kind::POD, pod), &json!({"status": status}));
    }

    fn edit(&mut self, spec: &str) {
        self.objects.patch(&named(KIND, "g"), &json!({"spec": yaml(spec)}));
    }

    fn add(&mut self, kind: &'static Kind, name: &str, labels: &str) {
        let metadata =
            json!({"namespace": "ns", "name": name, "uid": format!("foreign-{name}"), "labels": yaml(labels)});
        self.objects.store(named(kind, name), json!({"metadata": metadata}));
    }

    fn has(&self, kind: &'static Kind, name: &str) -> bool {
        self.objects.get(&named(kind, name)).is_some()
    }
}

#[test]
fn each_mishap_is_repaired_and_reported() {
    type Mishap = fn(&mut Site);
    let cases: [(Mishap, Option<&str>, bool); 10] = [
        (|site| site.objects.remove(&named(kind::POD, "gs-etcd-g-0")), Some("EtcdReplaced"), true),
        (|site| site.objects.remove(&named(kind::POD, "gs-engine-g-1")), Some("EnginePodLost"), true),
        (|site| site.restart("gs-engine-g-1", "vineyard"), Some("VineyardRestarted"), true),
        (|site| site.restart("gs-engine-g-0", "engine"), Some("EngineRestarted"), true),
        (|site| site.restart("coordinator-g-0", "coordinator"), Some("CoordinatorRestarted"), true),
        (|site| site.edit("{workers: 3}"), Some("SpecChanged"), true),
        (|site| site.objects.remove(&named(kind::POD, "coordinator-g-0")), Some("CoordinatorReplaced"), false),
        (|site| site.objects.remove(&named(kind::POD, "gs-frontend-g-0")), None, false),
        (|site| site.edit("{serviceType: NodePort, clients: [{podSelector: {}}]}"), None, false),
        (|site| site.objects.patch(&named(KIND, "g"), &json!({"status": null})), None, false),
    ];
    for (number, (mishap, reason, replaces_engines)) in cases.into_iter().enumerate() {
        let mut site = Site::running("{engines: [interactive]}");
        let engine = site.pod_uid("gs-engine-g-0");
        mishap(&mut site);
        assert!(site.run().starts_with("Ready"), "case {number}");
        assert_eq!(site.status()["graphsLost"]["reason"].as_str(), reason, "case {number}");
        assert_eq!(site.pod_uid("gs-engine-g-0") != engine, replaces_engines, "case {number}");
        assert!(site.has(kind::ROLE_BINDING, "coordinator-g"), "case {number}");
    }
}

#[test]
fn a_cache_that_lags_loses_no_graph() {
    let mut site = Site::running("{}");
    let target = named(kind::POD, "gs-engine-g-0");
    let mut pod = site.objects.get(&target).unwrap().clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    site.objects.remove(&target);
    site.objects.insert_unseen(&pod);
    site.plan();
    assert_eq!((&site.status()["run"], &site.status()["graphsLost"]), (&json!(1), &Value::Null));
}

#[test]
fn suspending_frees_every_pod_and_keeps_the_address() {
    let mut site = Site::running("{queue: research}");
    let service = site.objects.get(&named(kind::SERVICE, "coordinator-service-g")).cloned();
    site.edit("{suspend: true}");
    assert_eq!(site.run(), "Suspended: spec.suspend is set");
    assert_eq!(site.objects.all(kind::POD).chain(site.objects.all(kind::VOLCANO_POD_GROUP)).count(), 0);
    assert_eq!(site.status()["address"], "coordinator-service-g.ns.svc:59001");
    site.edit("{suspend: false}");
    assert!(site.run().starts_with("Ready"));
    assert_eq!(site.objects.get(&named(kind::SERVICE, "coordinator-service-g")).cloned(), service);
}

#[test]
fn a_pod_on_a_lost_node_does_not_hold_up_the_repair() {
    let mut site = Site::running("{}");
    site.objects.patch(&named(kind::POD, "gs-engine-g-1"), &json!({"metadata": {"deletionTimestamp": site.now}}));
    site.plan();
    assert!(site.has(kind::POD, "gs-engine-g-1"));
    site.now += SignedDuration::from_secs(60);
    site.plan();
    assert!(!site.has(kind::POD, "gs-engine-g-1"));
}

#[test]
fn a_shared_name_gives_the_coordinator_nothing() {
    let names = [
        (kind::ROLE, "coordinator-g"),
        (kind::SERVICE_ACCOUNT, "coordinator-g"),
        (kind::POD, "gs-frontend-g-0"),
        (kind::POD, "gs-engine-g-1"),
    ];
    for (kind, name) in names {
        for mut site in [Site::new("{engines: [interactive]}"), Site::running("{engines: [interactive]}")] {
            site.add(kind, name, "{}");
            let said = site.run();
            assert!(said.starts_with("NameTaken") && said.contains(name), "{said}");
            assert!(site.has(kind, name) && !site.has(kind::ROLE_BINDING, "coordinator-g"), "{kind}");
        }
    }
    let mut site = Site::new("{}");
    site.add(kind::SECRET, "gs-ssh-g", "{}");
    assert!(site.run().starts_with("NameTaken") && !site.has(kind::STATEFUL_SET, "gs-engine-g"));
}

#[test]
fn a_helm_release_is_adopted_only_on_request_and_coordinator_first() {
    const RELEASE: &str = "app.kubernetes.io/name: graphscope, app.kubernetes.io/instance: g";
    let old = [
        (kind::SERVICE, "coordinator-service-g"),
        (kind::STATEFUL_SET, "gs-engine-g"),
        (kind::DEPLOYMENT, "coordinator-g"),
    ];
    let mut site = Site::new("{}");
    old.iter().for_each(|(kind, name)| site.add(kind, name, &format!("{{{RELEASE}}}")));
    site.add(kind::POD, "old", &format!("{{{RELEASE}, graphscope.coordinator.name: coordinator-g}}"));
    let service = named(kind::SERVICE, "coordinator-service-g");
    site.objects.patch(&service, &yaml("{spec: {clusterIP: 10.0.0.9, selector: {helm.sh/chart: graphscope}}}"));
    let said = site.plan();
    assert!(
        said.starts_with("HelmOwned") && old.iter().all(|(kind, name)| said.contains(name) && site.has(kind, name))
    );

    site.edit("{adoptHelmRelease: true}");
    site.plan();
    assert_eq!(old.map(|(kind, name)| site.has(kind, name)), [true, true, false]);
    site.objects.remove(&named(kind::POD, "old"));
    assert!(site.run().starts_with("Ready"));
    let spec = &site.objects.get(&service).unwrap()["spec"];
    assert_eq!(spec["clusterIP"], "10.0.0.9");
    assert_eq!(spec["selector"], yaml("{oarlock.dev/graphscope: g, app.kubernetes.io/component: coordinator}"));
}

#[test]
fn each_field_reaches_its_object() {
    let (engines, coordinator) = (("StatefulSet", "gs-engine-g"), ("Deployment", "coordinator-g"));
    let (etcd, frontend) = (("Deployment", "gs-etcd-g"), ("StatefulSet", "gs-frontend-g"));
    let cases = [
        ("{image: all}", etcd, "containers/0/image", "all"),
        ("{image: all, vineyard: {image: own}}", engines, "containers/1/image", "own"),
        ("{repository: mirror/gs/, version: 0.30.1}", engines, "containers/0/image", "mirror/gs/analytical:0.30.1"),
        ("{imagePullPolicy: Never}", coordinator, "containers/0/imagePullPolicy", "Never"),
        ("{imagePullSecrets: [{name: s}]}", etcd, "imagePullSecrets", "[{name: s}]"),
        ("{securityContext: {runAsNonRoot: true}}", engines, "securityContext", "{runAsNonRoot: true}"),
        ("{priorityClassName: high}", etcd, "priorityClassName", "high"),
        ("{engine: {nodeSelector: {graphscope: '1'}}}", engines, "nodeSelector", "{graphscope: '1'}"),
        ("{coordinator: {nodeSelector: {role: ''}}}", coordinator, "nodeSelector", "{role: ''}"),
        ("{coordinator: {tolerations: [{key: k}]}}", etcd, "tolerations", "[{key: k}]"),
        ("{engine: {affinity: {nodeAffinity: {}}}}", engines, "affinity", "{nodeAffinity: {}}"),
        ("{engine: {env: [{name: A, value: b}]}}", engines, "containers/0/env/3", "{name: A, value: b}"),
        ("{etcd: {resources: {limits: {cpu: 1}}}}", etcd, "containers/0/resources", "{limits: {cpu: 1}}"),
        ("{vineyard: {size: 1Gi}}", engines, "containers/1/command/2", "--size=1073741824"),
        ("{logLevel: debug}", engines, "containers/0/env/2/value", "'10'"),
        ("{volumes: [{name: d, emptyDir: {}}]}", engines, "volumes/4", "{name: d, emptyDir: {}}"),
        ("{volumeMounts: [{name: d, mountPath: /d}]}", engines, "containers/0/volumeMounts/4/mountPath", "/d"),
        ("{engines: [learning], learning: {image: l}}", engines, "containers/2/image", "l"),
        ("{engines: [interactive], executor: {image: e}}", engines, "containers/2/image", "e"),
        ("{engines: [interactive], frontend: {image: f}}", frontend, "containers/0/image", "f"),
        ("{queue: q}", engines, "schedulerName", "volcano"),
    ];
    let fingerprint = |spec| Object::<Cluster>::decode(&cluster(spec)).unwrap().record.spec.fingerprint();
    for (spec, (kind, name), path, expected) in cases {
        let object = rendered(spec, kind, name);
        assert_eq!(object.pointer(&format!("/spec/template/spec/{path}")), Some(&yaml(expected)), "{spec}");
        assert!(spec.contains("affinity") || fingerprint(spec) != fingerprint("{}"), "{spec}");
    }
    let group = rendered("{queue: q, workers: 3}", "PodGroup", "gs-engine-g");
    assert_eq!((&group["spec"]["minMember"], &group["spec"]["minResources"]["cpu"]), (&json!(3), &json!("600m")));
    let policy = rendered("{clients: [{podSelector: {}}]}", "NetworkPolicy", "gs-g");
    assert_eq!(policy["spec"]["ingress"][1]["from"], yaml("[{podSelector: {}}]"));
    let rules = rendered("{workers: 1}", "Role", "coordinator-g")["rules"].take();
    assert!(items(&rules).iter().all(|rule| rule["resourceNames"] == json!(["gs-engine-g-0"])));
}

/// A change here replaces the pods of every cluster at the upgrade.
#[test]
fn the_fingerprint_is_stable() {
    let cluster = Object::<Cluster>::decode(&cluster("{workers: 3, engine: {nodeSelector: {a: b}}}")).unwrap();
    assert_eq!(
        cluster.record.spec.fingerprint(),
        oarlock_core::names::digest(&[r#"/engine/nodeSelector/a="b""#, "/workers=3"])
    );
}

#[test]
fn bad_fields_are_named() {
    let cases = [
        ("{workers: 0}", "spec.workers"),
        ("{workers: 4000000000}", "spec.workers"),
        ("{vineyard: {size: 512}}", "spec.vineyard.size"),
        ("{version: 'a b'}", "spec.version"),
        ("{queue: A_}", "spec.queue"),
        ("{engine: {nodeSelector: {zone: 'a b'}}}", "spec.engine.nodeSelector.zone"),
        ("{volumes: [{name: shared-memory}]}", "spec.volumes[0].name"),
        ("{volumeMounts: [{name: d, mountPath: /d}]}", "spec.volumeMounts[0].name"),
        ("{volumes: [{name: d}], volumeMounts: [{name: d, mountPath: /tmp/}]}", "spec.volumeMounts[0].mountPath"),
        ("{frontend: {image: f}}", "spec.frontend"),
    ];
    for (spec, field) in cases {
        let problems = validate(&Object::decode(&cluster(spec)).unwrap());
        assert_eq!(problems.iter().map(|it| it.field.to_string()).collect::<Vec<_>>(), [field]);
        let said = Site::new(spec).plan();
        assert_eq!(said.starts_with("InvalidSpec") && said.contains(field), problems[0].is_error(), "{said}");
    }
}
