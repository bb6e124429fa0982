//! Metrics as values, so that a planner can report them without doing I/O.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Counter,
    Gauge,
    /// A sum and a count, without quantiles.
    Summary,
    /// With these upper bounds.
    Histogram(&'static [f64]),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: Cow<'static, str>,
    pub help: &'static str,
    pub shape: Shape,
    pub labels: Vec<(String, String)>,
    /// Added to a counter or a gauge; observed by a summary or a histogram.
    pub value: f64,
}

impl Sample {
    pub fn new(name: impl Into<Cow<'static, str>>, help: &'static str, shape: Shape, value: f64) -> Self {
        Self { name: name.into(), help, shape, labels: Vec::new(), value }
    }

    #[must_use]
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((name.into(), value.into()));
        self
    }
}
