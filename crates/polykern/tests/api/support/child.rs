//! Running part of a test in a process of its own, since the environment is shared by all threads and read only once.

use std::env;
use std::process::Command;

use polykern::Result;

/// Tells a child which of its test's bodies to run.
const CHOSEN: &str = "CHILD_PROCESS_FOR";

/// Runs `body` in a child process that has these `POLYKERN_*` variables and no others, and returns its standard error.
///
/// The child runs the calling test again, so `body` must be a closure written in that test. There this returns `None`.
#[track_caller]
pub fn run<F: FnOnce() -> Result<()>>(variables: &[(&str, &str)], body: F) -> Option<String> {
    let this_call = format!("{} {variables:?}", std::panic::Location::caller());
    if let Ok(chosen) = env::var(CHOSEN) {
        if chosen == this_call {
            body().unwrap();
            println!("finished {this_call}");
        }
        return None;
    }

    let closure = std::any::type_name::<F>();
    let test = closure.split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
    let mut child = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("POLYKERN_")) {
        child.env_remove(name);
    }
    child.args(["--exact", test, "--nocapture"]).envs(variables.iter().copied()).env(CHOSEN, &this_call);
    let output = child.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let finished = output.status.success() && stdout.contains(&format!("finished {this_call}"));
    assert!(finished, "with {variables:?}:\n{stdout}\n{stderr}");
    Some(stderr)
}
