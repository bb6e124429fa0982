//! The volumes of a pod that bear on its node.

use serde_json::Value;

use crate::object::{items, text};

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Mounts {
    /// Each claim once.
    pub claims: Vec<ClaimUse>,
    /// Disks that the pod names itself, without a claim.
    pub disks: Vec<Disk>,
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimUse {
    pub name: String,
    /// Kubernetes makes the claim for this pod, which must own it.
    pub is_ephemeral: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    pub id: String,
    /// Two pods on one node can use a disk only if this holds for both.
    pub is_shareable: bool,
}

/// A volume that takes one of the slots that a CSI driver has on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachment {
    pub driver: String,
    pub handle: String,
}

/// The old volume types that CSI drivers now serve: the field, its handle, the old provisioner and the driver.
const MIGRATED: [[&str; 4]; 6] = [
    ["awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
    ["azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"],
    ["cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"],
    ["gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"],
    ["portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"],
    ["vsphereVolume", "volumePath", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"],
];

impl Attachment {
    /// From a PersistentVolume's spec or a pod's volume. An inline CSI volume has no handle, and is not attached.
    pub fn of(source: &Value) -> Option<Self> {
        let new = |driver: &str, handle: &Value| Some(Self { driver: driver.into(), handle: handle.as_str()?.into() });
        new(text(&source["csi"]["driver"]), &source["csi"]["volumeHandle"])
            .or_else(|| MIGRATED.iter().find_map(|[field, handle, _, driver]| new(driver, &source[field][handle])))
    }

    /// The CSI driver behind a StorageClass's `provisioner`.
    pub fn driver_of(provisioner: &str) -> &str {
        MIGRATED.iter().find(|[_, _, old, _]| *old == provisioner).map_or(provisioner, |[.., driver]| driver)
    }
}

impl Mounts {
    pub(super) fn of(pod: &Value) -> Self {
        let mut mounts = Self::default();
        for volume in items(&pod["spec"]["volumes"]) {
            if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
                mounts.claims.push(ClaimUse { name: name.to_owned(), is_ephemeral: false });
            } else if volume["ephemeral"].is_object() {
                let name = format!("{}-{}", text(&pod["metadata"]["name"]), text(&volume["name"]));
                mounts.claims.push(ClaimUse { name, is_ephemeral: true });
            } else {
                mounts.disks.extend(Disk::all(volume));
                mounts.attachments.extend(Attachment::of(volume));
            }
        }
        mounts.claims.sort();
        mounts.claims.dedup_by(|later, earlier| later.name == earlier.name);
        mounts
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.disks.is_empty() && self.attachments.is_empty()
    }
}

impl Disk {
    fn all(volume: &Value) -> Vec<Self> {
        let disk = |field: &str, name: &str| Self {
            id: format!("{field} {name}"),
            is_shareable: volume[field]["readOnly"] == true && field != "awsElasticBlockStore",
        };
        let named = [("awsElasticBlockStore", "volumeID"), ("gcePersistentDisk", "pdName"), ("iscsi", "iqn")];
        let named = named.into_iter().filter_map(|(field, name)| Some(disk(field, volume[field][name].as_str()?)));
        // Two Ceph images are the same if they have any monitor in common.
        let rbd = &volume["rbd"];
        let image = |monitor| disk("rbd", &format!("{}/{}/{}", text(monitor), text(&rbd["pool"]), text(&rbd["image"])));
        named.chain(items(&rbd["monitors"]).iter().map(image)).collect()
    }
}
