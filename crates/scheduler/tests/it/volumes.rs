use oarlock_core::{Kind, kind};

use crate::site::{Site, yaml};

const CLASS: &Kind = &Kind::cluster_wide("storage.k8s.io/v1", "StorageClass", "storageclasses");
const VOLUME: &Kind = &Kind::cluster_wide("v1", "PersistentVolume", "persistentvolumes");
const BOUND: &str = "{metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: disk}}";

/// A gang of two, of which `g-0` has a claim that waits for its first consumer.
fn gang_with_claim(nodes: &[u32], provisioner: &str) -> Site {
    let mut site = Site::new(nodes);
    site.add(CLASS, "late", yaml(&format!("{{provisioner: {provisioner}, volumeBindingMode: WaitForFirstConsumer}}")));
    site.add(kind::PVC, "data", yaml("{spec: {storageClassName: late, resources: {requests: {storage: 1Gi}}}}"));
    site.gang("g", "{minMember: 2}", 2, 1);
    site.change(kind::POD, "g-0", "{spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}}");
    site
}

fn add_volume(site: &mut Site, node: &str) {
    let affinity = format!(
        "{{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: host, operator: In, values: [{node}]}}]}}]}}}}"
    );
    let spec = format!("{{storageClassName: late, capacity: {{storage: 1Gi}}, nodeAffinity: {affinity}}}");
    site.add(VOLUME, "disk", yaml(&format!("{{spec: {spec}, status: {{phase: Available}}}}")));
}

#[test]
fn a_volume_is_provisioned_only_once_the_gang_fits_and_the_gang_waits_for_it() {
    let mut site = gang_with_claim(&[1], "csi.test");
    let selected = |site: &Site| {
        site.get(kind::PVC, "data")["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].clone()
    };
    assert!(selected(site.run()).is_null());
    assert_eq!((selected(site.node("n1", 1).run()), site.bound("g")), ("n0".into(), 0));
    site.assert_why("g-0", "VolumeBinding: claim data waits for its volume on node n0");

    // The provisioner turns the node down.
    site.change(kind::PVC, "data", "{metadata: {annotations: null}}").run();
    assert_eq!(selected(&site), "n0");
    add_volume(&mut site, "n0");
    assert_eq!(site.change(kind::PVC, "data", BOUND).run().bound("g"), 2);
}

#[test]
fn a_volume_that_was_made_by_hand_is_promised_to_the_claim() {
    let mut site = gang_with_claim(&[2, 2], "kubernetes.io/no-provisioner");
    site.run()
        .assert_why("g-0", "Unschedulable: 2 pods must start together, and for some of them no node fits: no volume");
    add_volume(&mut site, "n1");
    assert_eq!((site.run().bound("g"), &site.get(VOLUME, "disk")["spec"]["claimRef"]["uid"]), (0, &"data".into()));
    assert_eq!(site.change(kind::PVC, "data", BOUND).run().get(kind::POD, "g-0")["spec"]["nodeName"], "n1");
}

#[test]
fn a_missing_claim_is_no_reason_for_more_nodes() {
    let mut site = gang_with_claim(&[2], "csi.test");
    site.remove(kind::PVC, "data").run();
    site.assert_why("g-1", "PodNotReady: 2 pods must start together, and for some of them claim data does not exist");
}
