//! Spark's properties. Each remembers where it came from, so a fault is reported at the field that the user wrote.

use std::collections::BTreeMap;
use std::ops::Bound;

use oarlock_core::names::clip;
use oarlock_core::{FieldPath, Problem, Quantity, Severity};

/// Why a value can't be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Completes `is "1.5g", which …`.
    pub why: String,
    pub hint: String,
}

impl Fault {
    pub fn new(why: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { why: why.into(), hint: hint.into() }
    }

    pub fn error(self, field: impl Into<FieldPath>, value: &str) -> Problem {
        Problem::error(field, format!("is {}, which {}", quoted(value), self.why), self.hint)
    }

    pub fn warning(self, field: impl Into<FieldPath>, value: &str) -> Problem {
        Problem { severity: Severity::Warning, ..self.error(field, value) }
    }
}

pub fn quoted(value: &str) -> String {
    format!("{:?}", clip(value, 120))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Field(FieldPath),
    SparkConf,
    SparkDefaults,
    /// The operator-wide settings.
    Policy,
    /// A default, or plumbing.
    Operator,
}

#[derive(Clone, Copy, Debug)]
pub struct Property<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub origin: &'a Origin,
}

impl Property<'_> {
    pub fn error(self, fault: Fault) -> Problem {
        let (field, verb) = match self.origin {
            Origin::Field(field) => return fault.error(field.clone(), self.value),
            Origin::SparkConf => return fault.error(FieldPath::from("spec.sparkConf").key(self.key), self.value),
            Origin::SparkDefaults => ("spec.sparkConfigMap", "has a spark-defaults.conf that sets"),
            Origin::Policy => ("spec", "is subject to operator-wide settings that set"),
            Origin::Operator => ("spec", "sets"),
        };
        let message = format!("{verb} {} to {}, which {}", quoted(self.key), quoted(self.value), fault.why);
        Problem::error(field, message, fault.hint)
    }

    pub fn warning(self, fault: Fault) -> Problem {
        Problem { severity: Severity::Warning, ..self.error(fault) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Conf(BTreeMap<String, (String, Origin)>);

impl Conf {
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>, origin: Origin) {
        self.0.insert(key.into(), (value.into(), origin));
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn property(&self, key: &str) -> Option<Property<'_>> {
        self.0.get_key_value(key).map(|(key, (value, origin))| Property { key, value, origin })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.property(key).map(|property| property.value)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// The properties whose keys start with `prefix`, each with the rest of its key.
    pub fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, Property<'a>)> {
        let from_prefix = self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix
            .map_while(move |(key, (value, origin))| Some((key.strip_prefix(prefix)?, Property { key, value, origin })))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, (value, _))| (key.as_str(), value.as_str()))
    }
}

/// The items of a comma-separated property.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub fn count(text: &str) -> Result<u32, Fault> {
    let number = text.trim().parse::<i32>().ok().and_then(|number| u32::try_from(number).ok());
    number.ok_or_else(|| Fault::new("is not a whole number of 0 or more", "give one such as 2"))
}

pub fn positive(text: &str) -> Result<u32, Fault> {
    let number = count(text).ok().filter(|number| *number > 0);
    number.ok_or_else(|| Fault::new("is not a whole number above 0", "give one such as 2"))
}

pub fn port(text: &str) -> Result<u16, Fault> {
    text.trim().parse().map_err(|_| Fault::new("is not a port", "give a number from 1 to 65535"))
}

pub fn quantity(text: &str) -> Result<Quantity, Fault> {
    text.parse().map_err(|_| Fault::new("is not a Kubernetes quantity", "give one such as \"500m\" or \"2\""))
}

pub fn factor(text: &str) -> Result<f64, Fault> {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| Fault::new("is not a fraction of 0 or more", "give one such as \"0.2\""))
}
