//! Generated clusters and pods on a real API server, put to the real kube-scheduler and to our filters.

mod generate;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use oarlock_core::Object;
use oarlock_core::object::{items, text};
use oarlock_core::pod::Pod;
use oarlock_scheduler::placement::{self, Pick, Scores, Snapshot};
use oarlock_testkit::{Api, Cluster, KubeScheduler, kind, wait_for};
use serde_json::Value;

const PROBES: usize = 100;

#[test]
fn feasible_nodes_agree_in_300_cases() {
    compare(0..3);
}

#[test]
#[ignore = "takes two minutes"]
fn feasible_nodes_agree_in_2500_cases() {
    compare(3..28);
}

fn everywhere(api: &Api, kind: &oarlock_core::Kind) -> Vec<Value> {
    let path =
        format!("/{}/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version, kind.plural);
    items(&api.request("GET".parse().unwrap(), &path, None).unwrap()["items"]).to_vec()
}

fn compare(seeds: std::ops::Range<u64>) {
    let cluster = Cluster::private_api();
    let namespaces = [cluster.namespace("near"), cluster.namespace("far")];
    cluster.kubectl(&["label", "namespace", namespaces[1].name(), "team=far"]);
    generate::storage(namespaces[0].name()).iter().for_each(|object| drop(namespaces[0].create(object)));
    for claim in generate::BOUND_CLAIMS {
        namespaces[0]
            .wait_until(("v1", "PersistentVolumeClaim"), claim, "is bound", |it| it["status"]["phase"] == "Bound");
    }

    let (mut differences, mut filters, mut outcomes) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        cluster.kubectl(&["delete", "--raw", "/api/v1/nodes"]);
        for namespace in &namespaces {
            let path = format!("/api/v1/namespaces/{}/pods?gracePeriodSeconds=0", namespace.name());
            cluster.kubectl(&["delete", "--raw", &path]);
        }
        generate::NODES.iter().for_each(|name| drop(cluster.create(&generate::node(name, rng))));
        for number in 0..rng.usize(4..20) {
            let (namespace, name) = (&namespaces[usize::from(rng.u8(..4) == 0)], format!("resident-{number}"));
            namespace.create(&generate::resident(&name, rng));
            match rng.u8(..10) {
                0 => drop(namespace.delete(kind::POD, &name)),
                1 => drop(namespace.patch_status(kind::POD, &name, &serde_json::json!({"phase": "Succeeded"}))),
                _ => {}
            }
        }
        (0..PROBES)
            .for_each(|number| drop(namespaces[0].create(&generate::pod(&format!("probe-{seed}-{number}"), rng))));

        let oracle = KubeScheduler::start(&cluster);
        let pods = wait_for("kube-scheduler's verdicts", || {
            let is_decided =
                |pod: &Value| pod["spec"]["nodeName"].is_string() || pod["status"]["conditions"].is_array();
            Some(everywhere(&cluster, oarlock_core::kind::POD)).filter(|pods| pods.iter().all(is_decided))
        });
        let snapshot = snapshot_of(&cluster, &pods);
        for probe in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()) {
            let pod = Object::<Pod>::decode(probe).unwrap();
            let ours: Vec<_> = generate::NODES.into_iter().filter(|node| snapshot.fits(&pod, node)).collect();
            let theirs = oracle.feasible_nodes(&pod.meta.key.name);
            let picked = snapshot.pick(&pod, Pick::Best);
            if ours != theirs || picked.as_deref().map_or(!ours.is_empty(), |node| !ours.contains(&node)) {
                let said = text(&probe["status"]["conditions"][0]["message"]);
                differences.push(format!(
                    "{}: {ours:?}, {picked:?}, not {theirs:?} ({said})\n{}",
                    pod.meta.key, probe["spec"]
                ));
            }
            filters.extend(snapshot.explain(&pod).reasons.iter().map(|reason| reason.filter));
            outcomes.insert(ours.len());
        }
    }
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
    let all = "InterPodAffinity NodeAffinity NodePorts NodeResourcesFit NodeUnschedulable NodeVolumeLimits \
        PodTopologySpread TaintToleration VolumeBinding VolumeRestrictions";
    assert_eq!(Vec::from_iter(filters).join(" "), all);
    assert!(outcomes.len() > 4, "the cases are too much alike: {outcomes:?}");
}

fn snapshot_of(api: &Api, pods: &[Value]) -> Snapshot {
    let mut snapshot = Snapshot::new(Scores::default());
    for watch in placement::watches() {
        for stored in everywhere(api, watch.kind).iter().map(watch.decode) {
            snapshot.observe(watch.kind, &stored.meta().key, Some(&stored));
        }
    }
    for pod in pods.iter().map(|pod| Arc::new(Object::<Pod>::decode(pod).unwrap())) {
        if !pod.record.node.is_empty() && !pod.record.has_ended() {
            snapshot.add(&pod, &pod.record.node);
        }
    }
    snapshot
}
