//! All the feeds, and whether a controller has what it needs from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarlock_core::{Kind, Watch};

use super::Scope;
use super::feed::Feed;

/// The positions of one kind's feeds.
enum Coverage {
    All(usize),
    Listed(BTreeMap<Arc<str>, usize>),
}

pub struct Feeds {
    pub list: Vec<Feed>,
    coverage: BTreeMap<&'static Kind, Coverage>,
}

impl Feeds {
    pub fn new(watches: &[Watch], scope: &Scope) -> Self {
        let mut list = Vec::new();
        let mut coverage = BTreeMap::new();
        for watch in watches {
            let mut add = |namespace| {
                list.push(Feed::new(watch, namespace));
                list.len() - 1
            };
            // With a list of namespaces, Roles in those are enough. A selector can match any namespace at any time.
            let is_listed = !scope.namespaces.is_empty() && scope.selector.is_none();
            let covered = if is_listed && watch.kind.is_namespaced() && !watch.everywhere {
                let names = scope.namespaces.iter().map(|name| Arc::<str>::from(&**name));
                Coverage::Listed(names.map(|name| (name.clone(), add(Some(name)))).collect())
            } else {
                Coverage::All(add(None))
            };
            coverage.insert(watch.kind, covered);
        }
        Self { list, coverage }
    }

    pub fn covering(&self, kind: &Kind, namespace: &str) -> Option<&Feed> {
        match self.coverage.get(kind)? {
            Coverage::All(position) => self.list.get(*position),
            Coverage::Listed(positions) => self.list.get(*positions.get(namespace)?),
        }
    }

    /// Whether a planner with these watches may run in `namespace`, or with an empty one, in all at once.
    pub fn can_serve(&self, watches: &[Watch], namespace: &str) -> bool {
        watches.iter().all(|watch| {
            let serves = |feed: &Feed| if feed.lack.is_some() { watch.optional } else { feed.is_fresh };
            match self.coverage.get(watch.kind) {
                Some(Coverage::Listed(all)) if namespace.is_empty() => all.values().all(|at| serves(&self.list[*at])),
                _ => self.covering(watch.kind, namespace).is_some_and(serves),
            }
        })
    }

    /// What a planner with these watches lacks, in any namespace. An outage is no lack: a warm cache outlasts it.
    pub fn problems(&self, watches: &[Watch]) -> Vec<String> {
        let problem = |watch: &Watch, feed: &Feed| match &feed.lack {
            Some(lack) => (!watch.optional).then(|| lack.clone()),
            None => (!feed.was_listed).then(|| format!("has not listed {} yet", watch.kind)),
        };
        let mut problems = Vec::new();
        for watch in watches {
            let feeds = self.list.iter().filter(|feed| feed.query.kind == watch.kind);
            problems.extend(feeds.filter_map(|feed| problem(watch, feed)));
        }
        problems.dedup();
        problems
    }
}
