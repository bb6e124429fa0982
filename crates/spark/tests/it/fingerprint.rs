//! What counts as an edit.

use oarlock_spark::fingerprint;

use crate::built::Case;

fn of(spec: &str) -> String {
    fingerprint::of(&Case::new(spec).spec())
}

/// Fingerprints are stored. If one of these changes, an upgrade runs every application again.
#[test]
fn fingerprints_are_the_same_in_every_release() {
    assert_eq!(of("{}"), "v1:b1607eb676e5ca76a4602c40e7114664");
    let rich = "{arguments: ['', é], sparkConf: {b: '', a: '1'}, restartPolicy: {type: Always}, deps: {jars: [a]},
        volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}], dynamicAllocation: {enabled: true, minExecutors: 0},
        driver: {cores: 2, template: {spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}},
        executor: {deleteOnTermination: false, env: [{name: A, value: b}]}}";
    assert_eq!(of(rich), "v1:b9da4433cf2c9cf902254975517fdd31");
}

#[test]
fn an_update_that_says_the_same_is_no_edit() {
    let sidecar = |fields: &str| format!("{{driver: {{sidecars: [{{name: s, {fields}}}]}}}}");
    let cases = [
        ("{}", "{suspend: true, timeToLiveSeconds: 5}"),
        (
            "{}",
            "{deps: {}, restartPolicy: {}, arguments: [], sparkConf: {}, proxyUser: '', monitoring: null, dynamicAllocation: {}}",
        ),
        ("{}", "{mode: cluster, restartPolicy: {type: Never}, imagePullPolicy: IfNotPresent}"),
        ("{}", "{driver: {cores: 1, memory: 1g, hostNetwork: false}, executor: {cores: 1, memory: 1g, instances: 1}}"),
        ("{}", "{driver: {template: {metadata: {creationTimestamp: null}, spec: {containers: null}}}}"),
        (
            "{restartPolicy: {type: Always}}",
            "{restartPolicy: {type: Always, onFailureRetryInterval: 5, onSubmissionFailureRetryInterval: 5}}",
        ),
        ("{dynamicAllocation: {enabled: true}}", "{dynamicAllocation: {enabled: true, shuffleTrackingEnabled: true}}"),
        (&sidecar(""), &sidecar("resources: {}, tty: false")),
        (&sidecar("env: [{name: A, value: ''}]"), &sidecar("env: [{name: A}]")),
        (&sidecar("ports: [{containerPort: 1}]"), &sidecar("ports: [{containerPort: 1, protocol: TCP}]")),
        (
            &sidecar("resources: {limits: {cpu: 1, memory: 1024Mi}}"),
            &sidecar("resources: {limits: {cpu: 1000m, memory: 1Gi}}"),
        ),
        (
            &sidecar("env: [{name: A, valueFrom: {resourceFieldRef: {resource: r}}}]"),
            &sidecar("env: [{name: A, valueFrom: {resourceFieldRef: {resource: r, divisor: '0'}}}]"),
        ),
    ];
    for (before, after) in cases {
        assert_eq!(of(before), of(after), "{after}");
    }
}

#[test]
fn anything_else_is_an_edit() {
    let spread = |term: &str| {
        format!("{{driver: {{template: {{spec: {{topologySpreadConstraints: [{{maxSkew: 1, {term}}}]}}}}}}}}")
    };
    let cases = [
        ("{}", "{arguments: ['']}"),
        ("{arguments: [a, b]}", "{arguments: [b, a]}"),
        ("{}", "{sparkConf: {spark.a: ''}}"),
        ("{}", "{driver: {labels: {protocol: TCP}}}"),
        ("{}", "{executor: {deleteOnTermination: false}}"),
        ("{}", "{executor: {terminationGracePeriodSeconds: 0}}"),
        ("{}", "{driver: {securityContext: {allowPrivilegeEscalation: false}}}"),
        ("{}", "{restartPolicy: {onFailureRetryInterval: 6}}"),
        ("{sparkConf: {spark.driver.memory: 2g}}", "{sparkConf: {spark.driver.memory: 2g}, driver: {memory: 1g}}"),
        ("{dynamicAllocation: {enabled: true}}", "{dynamicAllocation: {enabled: true}, executor: {instances: 1}}"),
        (&spread(""), &spread("labelSelector: {}")),
    ];
    for (before, after) in cases {
        assert_ne!(of(before), of(after), "{after}");
    }
}
