//! Nodes, volumes and pods from small vocabularies, so that their rules often meet.

use fastrand::Rng;
use oarlock_core::json::drop_nulls;
use serde_json::{Value, json};

use crate::site::yaml;

pub const NODES: [&str; 7] = ["n0", "n1", "n2", "n3", "n4", "n5", "n6"];
pub const BOUND_CLAIMS: [&str; 5] = ["anywhere", "another", "zoned", "labelled", "exclusive"];
const OTHER_CLAIMS: [&str; 5] = ["missing", "immediate", "provisioned", "local", "too-large"];
const ZONE: &str = "topology.kubernetes.io/zone";

fn one_of<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// One time in `odds`, and otherwise null.
fn maybe(rng: &mut Rng, odds: u8, make: impl FnOnce(&mut Rng) -> Value) -> Value {
    if rng.u8(..odds) == 0 { make(rng) } else { Value::Null }
}

fn some(rng: &mut Rng, make: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(1..=2)).map(|_| make(rng)).collect()
}

pub fn storage(namespace: &str) -> Vec<Value> {
    let in_zone = |zone| {
        yaml(&format!(
            "{{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {ZONE}, operator: In, values: [{zone}]}}]}}]}}}}"
        ))
    };
    let object = |version: &str, kind: &str, name: &str, fields: Value| {
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
        oarlock_core::patch::apply(&mut object, &fields);
        object
    };
    let claim = |name: &str, class: &str, mode: &str, size: &str| {
        let spec =
            json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": size}}});
        object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
    };
    let volume = |name: &str, class: &str, mode: &str, more: Value| {
        let csi = json!({"driver": "csi.test", "volumeHandle": name});
        let spec =
            json!({"storageClassName": class, "accessModes": [mode], "capacity": {"storage": "1Gi"}, "csi": csi});
        let mut volume = object("v1", "PersistentVolume", name, json!({"spec": spec}));
        oarlock_core::patch::apply(&mut volume, &more);
        volume
    };
    let stored = |kind: &str, name: &str, fields: &str| object("storage.k8s.io/v1", kind, name, yaml(fields));
    let topologies = format!("allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [a, b]}}]}}]");
    let mut objects = vec![
        stored("StorageClass", "now", "{provisioner: csi.test}"),
        stored(
            "StorageClass",
            "late",
            &format!("{{provisioner: csi.test, volumeBindingMode: WaitForFirstConsumer, {topologies}}}"),
        ),
        stored(
            "StorageClass",
            "local",
            "{provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}",
        ),
        volume("local", "local", "ReadWriteOnce", json!({"spec": {"nodeAffinity": in_zone("c")}})),
        claim("immediate", "now", "ReadWriteOnce", "1Gi"),
        claim("provisioned", "late", "ReadWriteOnce", "1Gi"),
        claim("local", "local", "ReadWriteOnce", "1Gi"),
        claim("too-large", "local", "ReadWriteOnce", "9Gi"),
    ];
    for name in BOUND_CLAIMS {
        let mode = if name == "exclusive" { "ReadWriteOncePod" } else { "ReadWriteMany" };
        let more = json!({
            "metadata": {"labels": {ZONE: (name == "labelled").then_some("a__c")}},
            "spec": {"claimRef": {"namespace": namespace, "name": name}, "nodeAffinity": (name == "zoned").then(|| in_zone("a"))},
        });
        objects.extend([volume(name, "", mode, more), claim(name, "", mode, "1Gi")]);
    }
    for (node, slots) in NODES.iter().zip([0, 1, 1, 2]) {
        let drivers =
            format!("{{spec: {{drivers: [{{name: csi.test, nodeID: {node}, allocatable: {{count: {slots}}}}}]}}}}");
        objects.push(stored("CSINode", node, &drivers));
    }
    objects
}

fn taint(rng: &mut Rng) -> Value {
    json!({"key": one_of(rng, &["spot", "gpu"]), "value": one_of(rng, &["x", ""]),
        "effect": one_of(rng, &["NoSchedule", "PreferNoSchedule"])})
}

pub fn node(name: &str, rng: &mut Rng) -> Value {
    let room = json!({"cpu": one_of(rng, &["2", "4", "7500m"]), "memory": one_of(rng, &["4Gi", "16Gi"]), "pods": one_of(rng, &["3", "99", "99"]),
        "a.io/gpu": maybe(rng, 2, |_| json!("2")), "ephemeral-storage": "10Gi"});
    let mut node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            ZONE: one_of(rng, &[Some("a"), Some("a"), Some("b"), Some("b"), Some("c"), None]),
            "tier": one_of(rng, &[Some("1"), Some("2"), Some("3"), None]),
        }},
        "spec": {"unschedulable": rng.u8(..7) == 0, "taints": maybe(rng, 4, |rng| json!([taint(rng)]))},
        "status": {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    drop_nulls(&mut node);
    node
}

fn container(rng: &mut Rng, name: &str) -> Value {
    let port = |rng: &mut Rng| {
        json!([{"containerPort": 80, "hostPort": 80, "protocol": one_of(rng, &["TCP", "TCP", "UDP"]),
            "hostIP": one_of(rng, &[None, Some("192.0.2.1"), Some("192.0.2.2")])}])
    };
    json!({
        "name": name, "image": "image", "ports": if name == "main" { maybe(rng, 4, port) } else { Value::Null },
        "resources": {
            "requests": {"cpu": one_of(rng, &[None, Some("250m"), Some("1"), Some("2")]), "memory": maybe(rng, 3, |_| json!("2Gi")),
                "ephemeral-storage": maybe(rng, 12, |_| json!("6Gi"))},
            "limits": {"a.io/gpu": maybe(rng, 10, |_| json!(1))},
        },
    })
}

fn node_term(rng: &mut Rng) -> Value {
    let expression = |rng: &mut Rng| {
        let (key, operator, values) = one_of(
            rng,
            &[
                (ZONE, "In", &["a", "b"][..]),
                (ZONE, "NotIn", &["a"]),
                ("tier", "Exists", &[]),
                ("tier", "DoesNotExist", &[]),
                ("tier", "Gt", &["1"]),
                ("tier", "Lt", &["3"]),
            ],
        );
        json!({"key": key, "operator": operator, "values": values})
    };
    let field = |rng: &mut Rng| json!([{"key": "metadata.name", "operator": one_of(rng, &["In", "NotIn"]), "values": [one_of(rng, &NODES)]}]);
    json!({"matchExpressions": if rng.u8(..8) == 0 { Value::Null } else { some(rng, expression) }, "matchFields": maybe(rng, 4, field)})
}

fn pod_selector(rng: &mut Rng) -> Value {
    let selectors = [
        "{matchLabels: {app: web}}",
        "{matchLabels: {app: db}}",
        "{matchLabels: {app: web}}",
        "{}",
        "{matchExpressions: [{key: app, operator: NotIn, values: [db]}]}",
    ];
    yaml(one_of(rng, &selectors))
}

fn pod_term(rng: &mut Rng) -> Value {
    let mut term = json!({
        "topologyKey": one_of(rng, &[ZONE, "kubernetes.io/hostname", "kubernetes.io/hostname"]), "labelSelector": pod_selector(rng),
        "namespaceSelector": maybe(rng, 3, |rng| yaml(one_of(rng, &["{}", "{matchLabels: {team: far}}"]))),
    });
    term[one_of(rng, &["matchLabelKeys", "mismatchLabelKeys"])] = maybe(rng, 4, |_| json!(["rev"]));
    term
}

fn spread(rng: &mut Rng) -> Value {
    let keys = one_of(rng, &[&[ZONE][..], &["kubernetes.io/hostname"], &[ZONE, "tier"]]);
    let constraint = |key| {
        json!({
            "topologyKey": key, "maxSkew": rng.u8(1..=2), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": pod_selector(rng),
            "minDomains": maybe(rng, 4, |_| json!(4)), "matchLabelKeys": maybe(rng, 4, |_| json!(["rev"])),
            "nodeAffinityPolicy": one_of(rng, &["Honor", "Ignore"]), "nodeTaintsPolicy": one_of(rng, &["Honor", "Ignore"]),
        })
    };
    keys.iter().map(constraint).collect()
}

fn toleration(rng: &mut Rng) -> Value {
    let others = [
        "{operator: Exists}",
        "{key: spot, operator: Exists}",
        "{key: node.kubernetes.io/unschedulable, operator: Exists}",
    ];
    if rng.bool() { taint(rng) } else { yaml(one_of(rng, &others)) }
}

fn volumes(rng: &mut Rng) -> Value {
    let volume = |number| match rng.u8(..6) {
        0 => {
            json!({"name": format!("v{number}"), "iscsi": {"targetPortal": "192.0.2.9", "iqn": "iqn.2001-04.test:disk", "lun": 0, "readOnly": rng.bool()}})
        }
        draw => {
            json!({"name": format!("v{number}"), "persistentVolumeClaim": {"claimName": one_of(rng, if draw < 4 { &BOUND_CLAIMS } else { &OTHER_CLAIMS })}})
        }
    };
    let mut volumes: Vec<_> = (0..2).map(volume).collect();
    volumes.truncate(rng.usize(1..=2));
    // kube-scheduler looks for two volumes for a claim that a pod names twice. One is enough.
    volumes.dedup_by(|a, b| {
        a["persistentVolumeClaim"]["claimName"] == "local" && b["persistentVolumeClaim"]["claimName"] == "local"
    });
    volumes.into()
}

pub fn pod(name: &str, rng: &mut Rng) -> Value {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    let inits = |rng: &mut Rng| {
        let mut inits = [container(rng, "first"), container(rng, "second")];
        inits[rng.usize(..2)]["restartPolicy"] = "Always".into();
        json!(inits)
    };
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": one_of(rng, &["web", "db", "cache"]), "rev": one_of(rng, &["1", "2"])}},
        "spec": {
            "containers": [container(rng, "main")], "initContainers": maybe(rng, 6, inits),
            "resources": maybe(rng, 15, |_| json!({"requests": {"cpu": "6"}})),
            "nodeSelector": maybe(rng, 8, |rng| json!({ZONE: one_of(rng, &["a", "b"])})),
            "tolerations": maybe(rng, 2, |rng| some(rng, toleration)),
            "topologySpreadConstraints": maybe(rng, 4, spread), "volumes": maybe(rng, 3, volumes),
            "affinity": {
                "nodeAffinity": maybe(rng, 4, |rng| json!({REQUIRED: {"nodeSelectorTerms": some(rng, node_term)}})),
                "podAffinity": maybe(rng, 6, |rng| json!({REQUIRED: some(rng, pod_term)})),
                "podAntiAffinity": maybe(rng, 7, |rng| json!({REQUIRED: some(rng, pod_term)})),
            },
        },
    });
    drop_nulls(&mut pod);
    pod
}

/// A pod that is on a node already, whether or not it would have been allowed there.
pub fn resident(name: &str, rng: &mut Rng) -> Value {
    let mut pod = pod(name, rng);
    pod["spec"]["nodeName"] = one_of(rng, &NODES).into();
    pod["spec"]["terminationGracePeriodSeconds"] = 3600.into();
    pod
}
