//! Adds samples up and prints them in Prometheus' text format.
//!
//! The metrics crates end every counter's name in `_total`, and dashboards know upstream's counters without it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use oarlock_core::metric::{Sample, Shape};

#[derive(Clone, Default)]
pub struct Registry(BTreeMap<Cow<'static, str>, Family>);

#[derive(Clone)]
struct Family {
    help: &'static str,
    shape: Shape,
    series: BTreeMap<Vec<(String, String)>, Series>,
}

#[derive(Clone, Default)]
struct Series {
    sum: f64,
    count: u64,
    buckets: Vec<u64>,
}

impl Registry {
    pub fn add(&mut self, Sample { name, help, shape, labels, value }: Sample) {
        let family = self.0.entry(name).or_insert_with(|| Family { help, shape, series: BTreeMap::new() });
        let series = family.series.entry(labels).or_default();
        series.sum += value;
        series.count += 1;
        if let Shape::Histogram(bounds) = family.shape {
            series.buckets.resize(bounds.len(), 0);
            for (bucket, bound) in series.buckets.iter_mut().zip(bounds) {
                *bucket += u64::from(value <= *bound);
            }
        }
    }
}

impl Extend<Sample> for Registry {
    fn extend<I: IntoIterator<Item = Sample>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| self.add(sample));
    }
}

fn label_set<'a>(labels: impl Iterator<Item = &'a (String, String)>) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<_> = labels.map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

impl Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, Family { help, shape, series }) in &self.0 {
            let type_name = match shape {
                Shape::Counter => "counter",
                Shape::Gauge => "gauge",
                Shape::Summary => "summary",
                Shape::Histogram(_) => "histogram",
            };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {type_name}")?;
            for (labels, Series { sum, count, buckets }) in series {
                if let Shape::Histogram(bounds) = shape {
                    let finite = bounds.iter().map(f64::to_string).zip(buckets);
                    for (bound, within) in finite.chain([("+Inf".to_owned(), count)]) {
                        let bound = ("le".to_owned(), bound);
                        writeln!(f, "{name}_bucket{} {within}", label_set(labels.iter().chain([&bound])))?;
                    }
                }
                let labels = label_set(labels.iter());
                match shape {
                    Shape::Counter | Shape::Gauge => writeln!(f, "{name}{labels} {sum}")?,
                    _ => writeln!(f, "{name}_sum{labels} {sum}\n{name}_count{labels} {count}")?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_add_up_and_label_values_stay_text() {
        let mut registry = Registry::default();
        for value in [0.5, 3.0] {
            registry.add(Sample::new("a_count", "A.", Shape::Counter, value).label("team", "x\"} 1\n\\"));
            registry.add(Sample::new("b", "B.", Shape::Histogram(&[0.5, 2.0]), value));
        }
        let expected = r#"# HELP a_count A.
# TYPE a_count counter
a_count{team="x\"} 1\n\\"} 3.5
# HELP b B.
# TYPE b histogram
b_bucket{le="0.5"} 1
b_bucket{le="2"} 1
b_bucket{le="+Inf"} 2
b_sum 3.5
b_count 2
"#;
        assert_eq!(registry.to_string(), expected);
    }
}
