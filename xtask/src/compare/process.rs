//! Running, pausing and measuring child processes.

use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// Runs a set-up command. What it prints is progress, so it goes to standard error.
pub fn run(command: &mut Command) -> Result<()> {
    let status = spawn(command.stdout(io::stderr()))?.wait()?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}

pub struct Finished {
    pub stdout: String,
    pub peak_bytes: u64,
}

/// Runs a command to its end, and returns what it printed and its peak resident memory.
pub fn measure(command: &mut Command) -> Result<Finished> {
    let mut child = spawn(command.stdout(Stdio::piped()))?;
    let mut stdout = String::new();
    child.stdout.take().context("no pipe from the child")?.read_to_string(&mut stdout)?;
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: both pointers are to locals of the types that `wait4` fills.
    let reaped = unsafe { libc::wait4(child.id().cast_signed(), &raw mut status, 0, usage.as_mut_ptr()) };
    ensure!(reaped > 0, io::Error::last_os_error());
    // SAFETY: `wait4` succeeded, so it wrote the whole structure.
    let peak_kib = unsafe { usage.assume_init() }.ru_maxrss;
    let status = ExitStatus::from_raw(status);
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(Finished { stdout, peak_bytes: u64::try_from(peak_kib)? << 10 })
}

/// Starts a child with piped input and output. It dies with this process, even if it is paused at the time.
pub fn spawn_tethered(command: &mut Command) -> Result<Child> {
    let die_with_parent = || {
        // SAFETY: this request takes one integer and touches no memory.
        let status = unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: the closure makes one system call and does not allocate, which is allowed between fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
    spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))
}

pub fn pause(child: &Child) {
    signal(child, libc::SIGSTOP);
}

pub fn resume(child: &Child) {
    signal(child, libc::SIGCONT);
}

/// A child that has died ignores this, and is found out by the next read from it.
fn signal(child: &Child, signal: libc::c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(child.id().cast_signed(), signal) };
}
