use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use oarlock_testkit::{Cluster, Fault, Namespace, Operator, Proxy, Request, kind, wait_for};
use serde_json::{Value, json};

const MOMENT: Duration = Duration::from_millis(500);

#[test]
fn each_fault_gives_its_answer_once_and_commits_or_not() {
    let rig = Rig::new();
    let cases = [
        (Fault::TooManyRequests { retry_after_seconds: 7 }, "429 Too Many Requests", false),
        (Fault::TooManyRequests { retry_after_seconds: 7 }, "retry-after: 7", false),
        (Fault::ServerError, "500 Internal Server Error", false),
        (Fault::CommitThenTimeout, "504 Gateway Timeout", true),
        (Fault::CommitThenCut, "", true),
        (Fault::Cut, "", false),
    ];
    for (index, (fault, expected, commits)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        let injected = rig.proxy.inject(fault.on(Request::is_write).times(1));
        assert!(rig.send("GET", "configmaps", "").rest().contains("200 OK"));

        let answer = rig.create(&name).rest();
        assert!(answer.contains(expected) && answer.is_empty() == expected.is_empty(), "{fault:?}: {answer}");
        assert_eq!(rig.exists(&name), commits, "{fault:?}");
        let entry = rig.proxy.journal().pop().unwrap();
        assert_eq!((entry.committed(), &entry.body), (commits, &config_map(&name)), "{fault:?}");

        assert!(rig.create(&name).rest().contains(if commits { "409 Conflict" } else { "201 Created" }));
        assert_eq!(injected.hits(), 1);
    }
}

#[test]
fn a_stall_ends_when_lifted_and_a_black_hole_never() {
    let rig = Rig::new();
    let mut watch = rig.watch();
    let stall = rig.proxy.inject(Fault::Stall);
    let (mut held, abandoned) = (rig.create("held"), rig.create("abandoned"));
    rig.namespace.create(&config_map("direct"));
    wait_for("the watch and both writes to stall", || (stall.hits() == 3).then_some(()));
    drop(abandoned);
    assert!(held.is_silent() && watch.is_silent() && !rig.exists("held"));
    assert_eq!(rig.proxy.peak_in_flight(), 2);
    stall.lift();
    assert!(held.rest().contains("201 Created"));
    watch.read_until("abandoned");

    let mut watch = rig.watch();
    let hole = rig.proxy.inject(Fault::BlackHole.on(|request| request.is_write() || request.is_watch()));
    let mut lost = rig.create("lost");
    wait_for("both watches and the write to vanish", || (hole.hits() == 3).then_some(()));
    hole.lift();
    assert!(rig.create("later").rest().contains("201 Created"));
    assert!(lost.is_silent() && !rig.exists("lost"));
    assert!(watch.is_silent());
}

#[test]
fn requests_and_events_can_be_slowed() {
    let rig = Rig::new();
    let mut watch = rig.watch();
    rig.proxy.inject(Fault::Delay(MOMENT));
    rig.proxy.inject(Fault::LagWatch(MOMENT * 2));
    let start = Instant::now();
    assert!(rig.create("slow").rest().contains("201 Created"));
    assert!(start.elapsed() >= MOMENT);
    watch.read_until("slow");
    assert!(start.elapsed() >= MOMENT * 3);
}

#[test]
fn open_watches_can_expire_break_and_hang() {
    let rig = Rig::new();
    let mut expired = rig.watch();
    rig.proxy.inject(Fault::Gone.times(1));
    let last_words = expired.rest();
    assert!(last_words.contains(r#""type":"ERROR""#) && last_words.contains(r#""code":410"#), "{last_words}");

    let mut broken = rig.watch();
    rig.proxy.inject(Fault::Cut.times(1));
    assert_eq!(broken.rest(), "");

    let mut hung = rig.watch();
    let hang = rig.proxy.inject(Fault::HangWatch);
    wait_for("the watch to hang", || (hang.hits() == 1).then_some(()));
    hang.lift();
    let mut fresh = rig.watch();
    rig.namespace.create(&config_map("news"));
    fresh.read_until("news");
    assert!(hung.is_silent());
}

#[test]
fn the_kill_comes_between_the_nth_accepted_write_and_its_answer() {
    let rig = Rig::new();
    let idler = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/idler");
    let operator = Operator::start(idler, rig.proxy.kubeconfig(), &[]);
    let kill = rig.proxy.kill_after_write(2, &operator);

    let event = json!({"metadata": {"name": "e"}, "involvedObject": {"namespace": rig.namespace.name()}});
    assert!(rig.send("POST", "events", &event.to_string()).rest().contains("201 Created"));
    assert!(rig.create("first").rest().contains("201 Created"));
    assert!(rig.create("first").rest().contains("409 Conflict"));
    assert_eq!(operator.exit_status(), None);

    assert_eq!(rig.create("second").rest(), "");
    assert_eq!(operator.exit_status().unwrap().signal(), Some(9));
    assert_eq!(kill.fired().unwrap().body, config_map("second"));
    assert!(rig.exists("second"));
    assert!(rig.create("third").rest().contains("201 Created"));
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"test": "proxy"}}})
}

/// Speaks HTTP by hand, since a client would hide what is tested here.
struct Rig {
    proxy: Proxy,
    namespace: Namespace,
}

impl Rig {
    fn new() -> Self {
        let namespace = Cluster::api().namespace("proxy");
        Self { proxy: Proxy::start(namespace.kubeconfig()), namespace }
    }

    fn send(&self, method: &str, resource: &str, body: &str) -> Connection {
        let config: Value = serde_json::from_slice(&fs::read(self.proxy.kubeconfig()).unwrap()).unwrap();
        let address = config["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("http://");
        let mut stream = TcpStream::connect(address).unwrap();
        let line = format!("{method} /api/v1/namespaces/{}/{resource} HTTP/1.0", self.namespace.name());
        write!(stream, "{line}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        Connection(stream)
    }

    fn create(&self, name: &str) -> Connection {
        self.send("POST", "configmaps", &config_map(name).to_string())
    }

    /// A watch that has caught up, and whose bytes so far have been read.
    fn watch(&self) -> Connection {
        let query = "watch=true&labelSelector=test&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
        let mut watch = self.send("GET", &format!("configmaps?{query}&allowWatchBookmarks=true"), "");
        watch.read_until("initial-events-end");
        watch.read_until("\n");
        watch
    }

    fn exists(&self, name: &str) -> bool {
        self.namespace.get(kind::CONFIG_MAP, name).is_some()
    }
}

struct Connection(TcpStream);

impl Connection {
    /// All that comes until the proxy closes the connection.
    fn rest(&mut self) -> String {
        self.0.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        std::io::read_to_string(&self.0).unwrap()
    }

    fn read_until(&mut self, text: &str) {
        self.0.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(text.as_bytes()) {
            self.0.read_exact(&mut byte).unwrap_or_else(|error| panic!("no {text:?} came: {error}"));
            seen.extend(byte);
        }
    }

    fn is_silent(&mut self) -> bool {
        self.0.set_read_timeout(Some(MOMENT)).unwrap();
        self.0.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
