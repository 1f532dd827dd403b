//! `cargo xtask gpu-kit`. The kit holds programs and no list of cases, so new cases reach it by themselves.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::workspace;

/// The kit's folders.
pub const BINARIES: &str = "bin";
pub const PEERS: &str = "peers";

const SCRIPT: &str = "run.sh";
const LIMIT_MIB: u64 = 60;

/// Each is a package and its binary.
const PROGRAMS: [(&str, &str); 4] = [
    ("polykern-cli", "polykern"),
    ("polykern-bench", "polykern-bench"),
    ("polykern-examples", "generate"),
    ("xtask", "xtask"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The folder to write. An earlier kit there is replaced [default: gpu-kit in the workspace].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let out = std::path::absolute(options.out.clone().unwrap_or_else(|| workspace::root().join("gpu-kit")))?;
    ensure_replaceable(&out)?;
    let programs = PROGRAMS.iter().map(|(package, binary)| workspace::build_binary(package, binary));
    let bytes = assemble(&programs.collect::<Result<Vec<_>>>()?, &out, LIMIT_MIB)?;
    eprintln!(
        "wrote {} ({} MiB); run its {SCRIPT} on the machine with the GPU",
        out.display(),
        bytes.div_ceil(1 << 20)
    );
    Ok(())
}

fn ensure_replaceable(out: &Path) -> Result<()> {
    if out.exists() {
        let entries = fs::read_dir(out).with_context(|| format!("cannot read {}", out.display()))?;
        let is_kit = out.join(BINARIES).join("polykern-bench").is_file() && out.join(SCRIPT).is_file();
        ensure!(is_kit || entries.count() == 0, "{} is neither empty nor a kit", out.display());
    }
    Ok(())
}

/// Gives the size of the kit. It is put together in a temporary folder, so that one that is refused leaves nothing behind.
fn assemble(programs: &[PathBuf], out: &Path, limit_mib: u64) -> Result<u64> {
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let draft = TempDir::new_in(out)?;
    let bytes = strip_into(programs, &draft.path().join(BINARIES))?
        + copy_python_peers(&draft.path().join(PEERS))?
        + write_script(&draft.path().join(SCRIPT))?;
    ensure!(bytes < limit_mib << 20, "the kit would take {} MiB, and must stay under {limit_mib}", bytes >> 20);
    for part in [BINARIES, PEERS, SCRIPT] {
        if out.join(part).is_dir() {
            fs::remove_dir_all(out.join(part))?;
        }
        fs::rename(draft.path().join(part), out.join(part))?;
    }
    Ok(bytes)
}

fn strip_into(programs: &[PathBuf], folder: &Path) -> Result<u64> {
    fs::create_dir(folder)?;
    let strip = |program: &PathBuf| {
        let stripped = folder.join(program.file_name().context("a program has no name")?);
        let status =
            Command::new("strip").arg("-o").arg(&stripped).arg(program).status().context("cannot start strip")?;
        ensure!(status.success(), "cannot strip {}", program.display());
        Ok(stripped.metadata()?.len())
    };
    programs.iter().map(strip).sum()
}

fn copy_python_peers(folder: &Path) -> Result<u64> {
    fs::create_dir(folder)?;
    let mut bytes = 0;
    for entry in fs::read_dir(workspace::peer_sources())? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "py") {
            bytes += fs::copy(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    Ok(bytes)
}

fn write_script(path: &Path) -> Result<u64> {
    let script = include_str!("run.sh");
    fs::write(path, script)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    Ok(script.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kit_over_the_limit_is_not_written() {
        let out = TempDir::new().unwrap();
        assert!(assemble(&[], out.path(), 0).is_err());
        assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
        assemble(&[], out.path(), 1).unwrap();
        assert!(out.path().join(SCRIPT).is_file() && out.path().join(PEERS).join("protocol.py").is_file());
    }

    #[test]
    fn the_conformance_part_fails_on_a_fallback_that_is_not_expected() {
        let kit = TempDir::new().unwrap();
        assemble(&[], kit.path(), 1).unwrap();
        // The shell stands in for the command, and so runs the file named `check`.
        std::os::unix::fs::symlink("/bin/sh", kit.path().join(BINARIES).join("polykern")).unwrap();
        for (primitive, passes) in [("convert", true), ("sparse product", false)] {
            let warning = format!("polykern: cuda:0 declined {primitive} (why); it runs on the CPU, through copies");
            fs::write(kit.path().join("check"), format!("echo '{warning}' >&2")).unwrap();
            let run = Command::new("bash").args([SCRIPT, "conformance"]).env_remove("OUT").current_dir(&kit).output();
            assert_eq!(run.unwrap().status.success(), passes, "{primitive}");
        }
    }

    #[test]
    fn a_folder_with_other_files_is_left_alone() {
        let out = TempDir::new().unwrap();
        assert!(ensure_replaceable(out.path()).is_ok());
        fs::create_dir(out.path().join(BINARIES)).unwrap();
        assert!(ensure_replaceable(out.path()).is_err());
    }
}
