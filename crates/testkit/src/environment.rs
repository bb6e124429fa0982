//! What tests need of the machine, and what happens where it is missing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::runtime::Runtime;

/// Serves all of the process's clients and proxies, so that tests need not be `async`.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime starts"));

/// The root of this repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("testkit is in crates/")
}

/// A command for one of the scripts in `lab/`.
pub fn lab(script: &str) -> Command {
    Command::new(checkout().join("lab").join(script))
}

/// The folder of a set of programs that `lab/install` knows, fetched the first time.
pub fn installed(set: &str) -> PathBuf {
    output_of(lab("install").arg(set)).trim().into()
}

/// A `SPARK_HOME` for `lab/spark-oracle`, fetched the first time. It needs no root.
pub fn spark_home(version: &str) -> PathBuf {
    output_of(lab("spark-home").arg(version)).trim().into()
}

/// The folder `../shared`, whose `corpus` and `recorded` hold other projects' files.
/// A test returns on `None`, which never comes in CI.
pub fn shared_dir() -> Option<PathBuf> {
    let shared = checkout().with_file_name("shared");
    if ["corpus", "recorded"].iter().all(|folder| shared.join(folder).is_dir()) {
        return Some(shared);
    }
    skip(&format!("it needs corpus/ and recorded/ in {}", shared.display()));
    None
}

pub(crate) fn skip(why: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(std::env::var_os("CI").is_none(), "{test} cannot run, and CI skips nothing: {why}");
    // `eprintln!` would be captured, and shown only if the test failed.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
}

/// `prefix` with a number that no other call in this process gets.
pub(crate) fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// One test's failure must not fail the others that share the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> String {
    match try_output_of(command, "") {
        Ok(stdout) => stdout,
        Err(stderr) => panic!("{command:?} failed:\n{stderr}"),
    }
}

/// Standard output if the command succeeds, else standard error.
pub(crate) fn try_output_of(command: &mut Command, input: &str) -> Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| error.to_string())?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().map_err(|error| error.to_string())
    })?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
