//! A planner's events as Kubernetes objects.

use oarlock_core::condition::MESSAGE_LIMIT;
use oarlock_core::kind::EVENT;
use oarlock_core::names::clip;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Event, Manifest, Ref, Timestamp, Uid};
use serde_json::json;

/// `id` makes the name unique, and keeps a repeated create from making a second event.
pub fn manifest(event: &Event, subject: &Ref, uid: &Uid, source: &str, id: u64, now: Timestamp) -> Manifest {
    let (namespace, name) = (&*subject.key.namespace, &*subject.key.name);
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    // `kubectl` lists events by name, so the time in it keeps them in order.
    let unique = format!("{stem}.{:x}{:08x}", now.as_microsecond(), id as u32);
    let time = whole_seconds(now);
    let body = json!({
        // The server wants the events of cluster-wide objects in `default`.
        "metadata": {"namespace": if namespace.is_empty() { "default" } else { namespace }, "name": unique},
        "involvedObject": {
            "apiVersion": subject.kind.api_version,
            "kind": subject.kind.name,
            "namespace": namespace,
            "name": name,
            "uid": uid.as_str(),
        },
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": clip(&event.message, MESSAGE_LIMIT),
        "source": {"component": source},
        "reportingComponent": source,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    });
    Manifest::new(EVENT, body)
}
