use serde_json::{Value, json};

use super::*;
use crate::{Key, Object, Record};

#[test]
fn a_draft_reads_back_as_it_was_written() {
    let min_resources = Resources::decode(&json!({"cpu": "1500m", "a.io/gpu": 2})).unwrap();
    let draft = GroupDraft { min_member: 2, min_resources: min_resources.clone(), ..GroupDraft::default() };
    let group = Object::<PodGroup>::decode(&draft.manifest(&Key::new("ns", "g")).body).unwrap();
    assert_eq!(group.meta.label(crate::object::MANAGED_LABEL), Some("true"));
    assert_eq!((&*group.record.queue, group.record.min_member), ("default", 2));
    assert_eq!(group.record.min_resources, min_resources);
    assert!(!group.record.is_admitted());
}

#[test]
fn quota_names_in_min_resources_count_for_nothing() {
    let asked = json!({
        "cpu": 2, "requests.cpu": 2, "limits.cpu": 4, "pods": 2, "count/pods": 2,
        "a.io/gpu": 1, "requests.a.io/gpu": 1, "hugepages-2Mi": "4Mi",
    });
    let group = PodGroup::decode(&json!({"spec": {"minResources": asked}})).unwrap();
    assert_eq!(group.min_resources.to_string(), "cpu 2, pods 2, a.io/gpu 1, hugepages-2Mi 4Mi");
}

#[test]
fn a_bad_spec_is_named_by_field() {
    let queue = |spec: Value| Queue::decode(&json!({"spec": spec})).unwrap().problems;
    let group = |spec: Value| PodGroup::decode(&json!({"spec": spec})).unwrap().problems;
    let cases = [
        (queue(json!({"capability": {"cpu": 0}, "deserved": {"cpu": 2}})), None),
        (queue(json!({"capability": {"cpu": 2}, "deserved": {"cpu": 2}})), None),
        (queue(json!({"capability": {"cpu": 1}, "deserved": {"cpu": 2}})), Some(("spec.deserved.cpu", true))),
        (
            queue(json!({"guarantee": {"resource": {"cpu": 3}}, "deserved": {"cpu": 2}})),
            Some(("spec.guarantee.resource.cpu", true)),
        ),
        (queue(json!({"capability": {"cpu": "-1"}})), Some(("spec.capability", true))),
        (queue(json!({"extendClusters": [{}]})), Some(("spec.extendClusters", false))),
        (group(json!({"networkTopology": {"mode": "hard"}})), Some(("spec.networkTopology", true))),
        (
            group(json!({"subGroupPolicy": [{"networkTopology": {"mode": "soft"}}]})),
            Some(("spec.subGroupPolicy[0].networkTopology", false)),
        ),
    ];
    for (problems, expected) in cases {
        let found = problems.first().map(|problem| (problem.field.to_string(), problem.is_error()));
        assert_eq!(found, expected.map(|(field, is_error)| (field.to_owned(), is_error)));
    }
}

#[test]
fn a_queue_is_closed_by_its_annotation_or_as_volcano_left_it() {
    let cases = [
        (json!({}), "Open", false),
        (json!({}), "Closing", true),
        (json!({"volcano.sh/closed-by-parent": "true"}), "Closed", false),
        (json!({STATE_ANNOTATION: "Open"}), "Closed", false),
        (json!({STATE_ANNOTATION: "Closed"}), "Open", true),
    ];
    for (annotations, state, expected) in cases {
        let queue = json!({"metadata": {"annotations": annotations}, "status": {"state": state}});
        assert_eq!(Queue::decode(&queue).unwrap().is_closed, expected, "{queue}");
    }
}
