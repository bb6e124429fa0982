//! The crash sweep: one story on a real API server, once undisturbed, then once for each of the operator's writes,
//! with the operator killed just after that write and started again.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::{Cluster, Namespace, Operator, Proxy, wait_for};

/// Stories mostly wait, so several run at once.
const AT_ONCE: usize = 4;

pub struct Sweep<'a> {
    /// The path of the binary.
    pub oarlock: &'a str,
    /// The start of each namespace's name.
    pub name: &'a str,
    /// For `oarlock operator`, besides its namespace. It holds no election, so that it is back at once.
    pub flags: &'a [&'a str],
}

/// What must be the same however the operator is killed.
#[derive(Debug, PartialEq)]
pub struct Ending<T> {
    /// What the story returned.
    pub state: T,
    /// How many objects of each resource the operator created. One more means that something ran twice.
    pub created: BTreeMap<String, usize>,
}

impl Sweep<'_> {
    /// `story` plays the user and the kubelet, waits until all has settled, and returns the state that matters.
    /// Each telling has a namespace of its own. Returns the common ending, for the caller to judge.
    pub fn run<T: Debug + PartialEq + Send + Sync>(&self, story: impl Fn(&Namespace) -> T + Sync) -> Ending<T> {
        let cluster = Cluster::api();
        cluster.install_crds(self.oarlock);
        let (clean, writes, _) = self.tell(&cluster, usize::MAX, &story);
        let (next, kills) = (AtomicUsize::new(1), AtomicUsize::new(0));
        let work = || {
            for nth in std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst)).take_while(|nth| *nth <= writes) {
                let (ending, _, last_write) = self.tell(&cluster, nth, &story);
                assert_eq!(ending, clean, "after a kill at write {nth}: {last_write:?}");
                kills.fetch_add(usize::from(last_write.is_some()), Ordering::SeqCst);
            }
        };
        thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
        // Statuses merge when they come quickly, so a telling can have a few writes less and miss its kill.
        let kills = kills.into_inner();
        assert!(kills > writes / 2, "only {kills} of {writes} kills happened");
        eprintln!("{}: {kills} kills in a story of {writes} writes", self.name);
        clean
    }

    /// The ending, the number of writes, and the write at which the operator was killed.
    fn tell<T: Send>(
        &self,
        cluster: &Cluster,
        nth: usize,
        story: &(impl Fn(&Namespace) -> T + Sync),
    ) -> (Ending<T>, usize, Option<String>) {
        let namespace = cluster.namespace(self.name);
        let proxy = Proxy::start(namespace.kubeconfig());
        let flags = [&["--leader-elect=false", "--namespaces", namespace.name()], self.flags].concat();
        let start = || Operator::start(self.oarlock, proxy.kubeconfig(), &flags);
        let mut operators = vec![start()];
        let kill = proxy.kill_after_write(nth, &operators[0]);
        let state = thread::scope(|scope| {
            let telling = scope.spawn(|| story(&namespace));
            wait_for("the kill or the story's end", || (kill.fired().is_some() || telling.is_finished()).then_some(()));
            kill.disarm();
            operators.extend(kill.fired().map(|_| start()));
            telling
                .join()
                .unwrap_or_else(|_| panic!("the story failed after a kill at write {nth}: {:?}", kill.fired()))
        });

        let writes: Vec<_> =
            proxy.journal().into_iter().filter(|request| request.is_work() && request.committed()).collect();
        let mut created = BTreeMap::new();
        for create in writes.iter().filter(|write| write.method == http::Method::POST) {
            *created.entry(create.resource().to_owned()).or_default() += 1;
        }
        (Ending { state, created }, writes.len(), kill.fired().map(|write| write.to_string()))
    }
}
