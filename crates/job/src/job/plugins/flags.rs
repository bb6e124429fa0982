//! The plugins' flags, in the syntax of Go's `flag` package.

use std::collections::BTreeMap;

use oarlock_core::{FieldPath, Problem};

/// Each plugin's flags, with their defaults. A default that is a number or `false` also gives the flag's type.
const KNOWN: [(&str, &[(&str, &str)]); 8] = [
    ("env", &[]),
    ("svc", &[("publish-not-ready-addresses", "false"), ("disable-network-policy", "false")]),
    (
        "ssh",
        &[("ssh-key-file-path", "/root/.ssh"), ("ssh-private-key", ""), ("ssh-public-key", ""), ("ssh-port", "22")],
    ),
    ("mpi", &[("master", "master"), ("worker", "worker"), ("port", "22")]),
    (
        "pytorch",
        &[
            ("master", "master"),
            ("worker", "worker"),
            ("port", "23456"),
            ("wait-master-enabled", "false"),
            ("wait-master-timeout", "300"),
            ("wait-master-image", "busybox:1.36.1"),
        ],
    ),
    (
        "tensorflow",
        &[("ps", "ps"), ("worker", "worker"), ("chief", "chief"), ("evaluator", "evaluator"), ("port", "2222")],
    ),
    (
        "ray",
        &[
            ("head", "head"),
            ("headContainer", "head"),
            ("worker", "worker"),
            ("workerContainer", "worker"),
            ("port", "6379"),
            ("dashboardPort", "8265"),
            ("clientPort", "10001"),
        ],
    ),
    ("hcclrank", &[("master", "master"), ("worker", "worker")]),
];

pub struct Flags(BTreeMap<&'static str, String>);

impl Flags {
    /// `None` for a plugin that does not exist.
    pub fn parse(plugin: &str, arguments: &[String], at: &FieldPath, problems: &mut Vec<Problem>) -> Option<Self> {
        let Some((_, known)) = KNOWN.iter().find(|(name, _)| *name == plugin) else {
            let hint = format!("use one of: {}", KNOWN.map(|(name, _)| name).join(", "));
            problems.push(Problem::error(at.clone(), "is not a known plugin", hint));
            return None;
        };
        let mut values: BTreeMap<_, _> = known.iter().map(|(name, usual)| (*name, (*usual).to_owned())).collect();
        let mut arguments = arguments.iter().enumerate();
        while let Some((position, argument)) = arguments.next() {
            let (name, value) =
                argument.split_once('=').map_or((&**argument, None), |(name, value)| (name, Some(value)));
            let Some((name, usual)) =
                known.iter().find(|(known, _)| name.starts_with('-') && name.trim_start_matches('-') == *known)
            else {
                let all: Vec<_> = known.iter().map(|(name, _)| format!("--{name}")).collect();
                let hint =
                    if all.is_empty() { "remove it".to_owned() } else { format!("use one of: {}", all.join(", ")) };
                // Volcano logs this and goes on, so such Jobs exist.
                problems.push(Problem::warning(
                    at.index(position),
                    format!("is {name:?}, which is no flag of {plugin}"),
                    hint,
                ));
                continue;
            };
            let value = value
                .or_else(|| if *usual == "false" { Some("true") } else { arguments.next().map(|(_, next)| &**next) });
            let (value, wanted) = match (value, *usual) {
                (Some("1" | "t" | "T" | "true" | "True" | "TRUE"), "false") => (Some("true"), ""),
                (Some("0" | "f" | "F" | "false" | "False" | "FALSE"), "false") => (Some("false"), ""),
                (_, "false") => (None, "true or false"),
                (value, usual) if usual.parse::<u16>().is_ok() => (
                    value.filter(|value| value.parse::<u16>().is_ok_and(|number| number > 0)),
                    "a number from 1 to 65535",
                ),
                (value, _) => (value, "a value after `=`"),
            };
            match value {
                Some(value) => drop(values.insert(name, value.to_owned())),
                None => problems.push(Problem::error(
                    at.index(position),
                    format!("is {argument:?}"),
                    format!("write {wanted}"),
                )),
            }
        }
        Some(Self(values))
    }

    pub fn get(&self, name: &str) -> &str {
        &self.0[name]
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    pub fn number(&self, name: &str) -> u16 {
        self.get(name).parse().unwrap_or_default()
    }
}
