//! Running other programs, so that Ctrl-C ends them and still leaves time to clean up.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{env, fmt, thread};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// From now on a signal makes [`Job::next_line`] fail with [`Interrupted`].
pub fn catch_signals() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // These describe xtask. Some build scripts watch them, and would rerun at each switch from plain cargo.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
        cargo.env_remove(name);
    }
    cargo.current_dir(checkout());
    cargo
}

pub fn lab(script: &str) -> Command {
    Command::new(checkout().join("lab").join(script))
}

/// Has the lab install a set of programs, and returns their folder.
pub fn install(set: &str) -> Result<PathBuf> {
    Ok(output(lab("install").arg(set))?.trim().into())
}

/// Runs in the foreground, where Ctrl-C reaches it directly.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

pub fn output(command: &mut Command) -> Result<String> {
    output_for(command, "")
}

pub fn output_for(command: &mut Command, input: &str) -> Result<String> {
    let mut job = Job::start(command, input)?;
    let mut output = String::new();
    while let Some(line) = job.next_line()? {
        output.extend([&line, "\n"]);
    }
    let status = job.child.wait()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(output)
}

/// A program in a process group of its own, which is ended when this is dropped.
pub struct Job {
    child: Child,
    lines: Receiver<String>,
}

impl Job {
    pub fn start(command: &mut Command, input: &str) -> Result<Self> {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (input, (sender, lines)) = (input.to_owned(), channel());
        thread::spawn(move || stdin.write_all(input.as_bytes()));
        thread::spawn(move || BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Ok(Self { child, lines })
    }

    pub fn next_line(&mut self) -> Result<Option<String>> {
        self.next_line_while(|| Ok(()))
    }

    /// `None` at the end of the output. It stops waiting when `still_worthwhile` fails.
    pub fn next_line_while(&mut self, mut still_worthwhile: impl FnMut() -> Result<()>) -> Result<Option<String>> {
        loop {
            ensure!(!INTERRUPTED.load(Ordering::Relaxed), Interrupted);
            match self.lines.recv_timeout(Duration::from_millis(100)) {
                Ok(line) => return Ok(Some(line)),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => still_worthwhile()?,
            }
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        end_group(&mut self.child);
    }
}

/// Asks a child that leads a process group to end, with all that it started, and waits for it.
pub fn end_group(child: &mut Child) {
    if let Ok(None) = child.try_wait() {
        let _ = Command::new("sh").arg("-c").arg(format!("kill -TERM -{}", child.id())).status();
        let _ = child.wait();
    }
}
