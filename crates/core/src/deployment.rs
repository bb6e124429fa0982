//! Deployments: Oarlock's own, and those of the programs that it replaces, whose work it leaves alone while they live.

use serde_json::Value;

use crate::kind::{self, Kind};
use crate::object::{Meta, Record, items, text, texts};

#[derive(Debug, PartialEq, Eq)]
pub struct Deployment {
    /// It has pods, or wants some.
    pub is_live: bool,
    /// The first container's command, then its arguments.
    pub arguments: Vec<String>,
    /// Why its pods can't be created.
    pub failure: Option<String>,
}

impl Record for Deployment {
    const KIND: &'static Kind = kind::DEPLOYMENT;

    fn decode(deployment: &Value) -> Result<Self, String> {
        let (spec, status) = (&deployment["spec"], &deployment["status"]);
        let container = &spec["template"]["spec"]["containers"][0];
        let counts = [&spec["replicas"], &status["replicas"], &status["terminatingReplicas"]];
        Ok(Self {
            is_live: counts.iter().any(|count| count.as_u64() > Some(0)),
            arguments: [texts(&container["command"]), texts(&container["args"])].concat(),
            failure: items(&status["conditions"])
                .iter()
                .find(|it| it["type"] == "ReplicaFailure")
                .map(|it| text(&it["message"]).to_owned()),
        })
    }
}

impl Deployment {
    /// The values of a flag, written with one dash or two, and with `=` or as the next argument.
    pub fn flag<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(position, argument)| {
            match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => self.arguments.get(position + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        })
    }
}

/// Where such a Deployment is believed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Lookout {
    #[default]
    Everywhere,
    /// Whoever may create a Deployment could otherwise stop Oarlock in other namespaces.
    Only(Vec<String>),
    Nowhere,
}

impl Lookout {
    pub fn believes(&self, deployment: &Meta) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Only(namespaces) => namespaces.iter().any(|name| **name == *deployment.key.namespace),
            Self::Nowhere => false,
        }
    }
}
