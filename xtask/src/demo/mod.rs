//! `cargo xtask demo`: from a fresh clone to Pi.

mod site;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use self::site::Site;
use crate::process::{self, Job, cargo, checkout};

/// The version that examples/spark-pi.yaml names.
const EXAMPLE_VERSION: &str = "4.0.4";

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(clap::Args)]
pub struct Options {
    /// The version of Spark
    #[arg(long, value_name = "VERSION", default_value = EXAMPLE_VERSION, value_parser = version)]
    spark: String,
    /// Leave everything running, and say how to reach it
    #[arg(long)]
    keep: bool,
    /// Use the cluster of this kubeconfig context, and Apache's image
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Use this binary instead of building one
    #[arg(long, value_name = "PATH")]
    oarlock: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let oarlock = match &options.oarlock {
        Some(path) => path.clone(),
        None => build()?,
    };
    if options.context.is_none() && fs::metadata("/proc/self").context("the lab needs Linux")?.uid() != 0 {
        return Err(rerun_as_root(options, &oarlock));
    }

    process::catch_signals()?;
    let mut site = Site::new(options.context.as_deref());
    let repository = site.prepare(&options.spark)?;
    site.start_operator(&oarlock)?;

    progress(&format!("Applying examples/spark-pi.yaml, on {repository}:{}", options.spark));
    let example = fs::read_to_string(checkout().join("examples/spark-pi.yaml"))?;
    let example = example.replace(site::APACHE_SPARK, repository).replace(EXAMPLE_VERSION, &options.spark);
    process::output_for(site.kubectl().args(["apply", "-f", "-"]), &example)?;

    let outcome = follow(&mut site).and_then(|()| print_pi(&site));
    if options.keep && !outcome.as_ref().is_err_and(|error| error.is::<process::Interrupted>()) {
        site.keep();
    }
    outcome
}

fn version(text: &str) -> Result<String, &'static str> {
    let parts: Vec<&str> = text.split('.').collect();
    let is_version = parts.len() == 3 && parts.iter().all(|part| part.parse::<u32>().is_ok());
    is_version.then(|| text.to_owned()).ok_or("give all three numbers, as in 3.5.10")
}

fn progress(text: &str) {
    use std::io::Write;
    // `eprintln!` would panic, before the clean-up, once the terminal has gone.
    let _ = writeln!(std::io::stderr(), "[{:>4} s] {text}", START.elapsed().as_secs());
}

fn build() -> Result<PathBuf> {
    progress("Building oarlock");
    process::run(cargo().args(["build", "--workspace", "--bin", "oarlock"]))?;
    Ok(env::current_exe()?.with_file_name("oarlock"))
}

/// Comes after the build, so that root owns nothing in the checkout. It returns only on failure.
fn rerun_as_root(options: &Options, oarlock: &Path) -> anyhow::Error {
    progress("Real pods need root, so the rest runs under sudo");
    let mut sudo = Command::new("sudo");
    sudo.args(env::current_exe()).args(["demo", "--spark", &options.spark, "--oarlock"]).arg(oarlock);
    let error = sudo.args(options.keep.then_some("--keep")).exec();
    anyhow::anyhow!("cannot run sudo: {error}\nhint: run this as root, or name a cluster of yours with --context")
}

/// Prints each change of the application and its executors, until it ends.
fn follow(site: &mut Site) -> Result<()> {
    let watch = ["get", "sparkapplication", "spark-pi", "--watch", r#"--output=jsonpath={.status}{"\n"}"#];
    let mut statuses = Job::start(site.kubectl().args(watch), "")?;
    let mut shown = BTreeMap::new();
    while let Some(line) = statuses.next_line_while(|| site.check_operator())? {
        let status: Value = serde_json::from_str(&line).unwrap_or_default();
        for (subject, state) in states(&status) {
            if shown.insert(subject.clone(), state.clone()).as_ref() != Some(&state) {
                progress(&format!("  {subject}: {state}"));
            }
        }
        match status["applicationState"]["state"].as_str() {
            Some("COMPLETED") => return Ok(()),
            Some("FAILED") => {
                let log = driver_log(site, "30").unwrap_or_default();
                bail!("the application failed: {}\n{log}", status["applicationState"]["errorMessage"]);
            }
            _ => {}
        }
    }
    bail!("the watch ended before the application did")
}

/// Subjects and their states, with the reason for any wait.
fn states(status: &Value) -> Vec<(String, String)> {
    let Some(state) = status["applicationState"]["state"].as_str() else { return Vec::new() };
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let waiting = conditions.find(|it| it["type"] == "Progressing" && it["status"] == "False");
    let state = match waiting.and_then(|condition| condition["message"].as_str()) {
        Some(why) if !why.is_empty() && state != "COMPLETED" => format!("{state} ({why})"),
        _ => state.to_owned(),
    };
    let executors = status["executorState"].as_object().into_iter().flatten();
    let executors = executors
        .filter_map(|(pod, state)| Some((format!("executor {}", pod.rsplit('-').next()?), state.as_str()?.to_owned())));
    executors.chain([("spark-pi".to_owned(), state)]).collect()
}

fn print_pi(site: &Site) -> Result<()> {
    let log = driver_log(site, "-1")?;
    let line = log.lines().find(|line| line.starts_with("Pi is roughly"));
    println!("{}", line.with_context(|| format!("the driver printed no Pi:\n{log}"))?);
    Ok(())
}

fn driver_log(site: &Site, lines: &str) -> Result<String> {
    process::output(site.kubectl().args(["logs", "spark-pi-driver", &format!("--tail={lines}")]))
}
