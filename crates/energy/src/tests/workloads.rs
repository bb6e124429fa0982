use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::object::ConfigMap;
use oarlock_core::{Record, Watch};

use super::*;
use crate::model::Model;
use crate::workload::{self, Accounted, JOULES_ANNOTATION, SOURCE_ANNOTATION};

/// Any kind can be a workload.
fn site(model: Option<Model>) -> Site {
    let workloads = vec![Accounted { watch: Watch::of::<ConfigMap>(), pod_label: "workload" }];
    let mut site = Site::new(Kepler::New, Options { model, workloads, ..Options::default() });
    site.add(Queue::KIND, "q", &json!({}));
    site.add(PodGroup::KIND, "gang", &json!({"spec": {"queue": "q"}}));
    site
}

fn start(site: &mut Site, workload: &str, pod: &str) {
    if site.meter.objects.get(&named(kind::CONFIG_MAP, workload)).is_none() {
        site.add(kind::CONFIG_MAP, workload, &json!({}));
    }
    let running = json!({"name": "c", "state": {"running": {"startedAt": site.meter.now}}});
    site.add(
        kind::POD,
        pod,
        &json!({
            "metadata": {"labels": {"workload": workload}, "annotations": {"scheduling.k8s.io/group-name": "gang"}},
            "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "2", "memory": "4G"}}}]},
            "status": {"phase": "Running", "containerStatuses": [running]},
        }),
    );
}

fn shown(site: &Site, kind: &'static Kind, name: &str) -> String {
    let annotations = &site.meter.objects.get(&named(kind, name)).unwrap()["metadata"]["annotations"];
    format!("{} {}", text(&annotations[JOULES_ANNOTATION]), text(&annotations[SOURCE_ANNOTATION]))
}

#[test]
fn an_hour_of_two_cores_and_four_gigabytes_is_the_published_example() {
    let mut site = site(Some(Model::AWS));
    site.until(7.0);
    start(&mut site, "w", "p");
    site.until(1000.0);
    site.down_until(2000.0);
    site.until(3607.0);
    site.delete("p");
    site.until(4000.0);
    assert_eq!(shown(&site, kind::CONFIG_MAP, "w"), "20908.80 modelled");
    assert_eq!(shown(&site, Queue::KIND, "q"), "20908.80 modelled");
    assert!(site.services.borrow().queries.is_empty());
}

#[test]
fn a_queue_keeps_what_its_workloads_used_through_restarts_and_deletions() {
    for restart in (0..300).step_by(11).map(f64::from) {
        let mut site = site(None);
        start(&mut site, "kept", "p");
        start(&mut site, "deleted", "q");
        site.scrape("p", 10.0, &[100.0, 130.0, 160.0, 200.0]);
        site.scrape("q", 10.0, &[10.0, 20.0, 30.0, 45.0]);
        for second in (0..700).map(f64::from) {
            site.until(second);
            if second == restart {
                site.down_until(second);
            }
            if second == 95.0 {
                ["p", "q"].iter().for_each(|pod| site.delete(pod));
                site.meter.objects.remove(&named(kind::CONFIG_MAP, "deleted"));
            }
        }
        assert_eq!(shown(&site, kind::CONFIG_MAP, "kept"), "200.00 measured");
        assert_eq!(shown(&site, Queue::KIND, "q"), "245.00 measured", "restart at {restart}");
        assert_eq!(site.meter.objects.all(workload::KIND).count(), 1);
        let queue = site.meter.objects.get(&named(Queue::KIND, "q")).unwrap();
        assert!(queue.to_string().contains(r#"\"counted\":{}"#), "{queue}");

        start(&mut site, "kept", "rerun");
        site.scrape("rerun", 720.0, &[5.0]);
        site.until(900.0);
        assert_eq!(shown(&site, Queue::KIND, "q"), "250.00 measured");
    }
}
