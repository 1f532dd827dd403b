//! Building the stand-in, and running a test's body in a process that finds it in place of NVIDIA's libraries.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use polykern::Result;
use tempfile::TempDir;

use crate::common::fallback::Fallback;
use crate::gate;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/proofs/stand_in/driver");
/// Tells a child which of its test's bodies to run.
const CHOSEN: &str = "STAND_IN_BODY";
pub const NVRTC: &str = "libnvrtc.so.13";
pub const CUBLASLT: &str = "libcublasLt.so.13";

/// The library, in a folder that is named after its sources and also holds the kernels compiled for it. `None` if there
/// is no compiler.
static LIBRARY: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let mut files = Vec::from_iter(fs::read_dir(SOURCES).unwrap().map(|file| file.unwrap().path()));
    files.sort();
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| fs::read(file).unwrap().hash(&mut hasher));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("stand-in-{:016x}", hasher.finish()));
    let library = folder.join("stand_in.so");
    if !library.exists() {
        fs::create_dir_all(&folder).unwrap();
        let unfinished = folder.join(std::process::id().to_string());
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++20", "-O2", "-Wall", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o"]).arg(&unfinished);
        // As one unit, the standard headers are read once.
        files.retain(|file| file.extension().is_some_and(|extension| extension == "cpp"));
        compiler.args(files.iter().flat_map(|file| [Path::new("-include"), file])).args(["-xc++", "/dev/null"]);
        let output = compiler.output().ok()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(unfinished, &library).unwrap();
    }
    Some(library)
});

/// A machine with NVIDIA's driver, for a child process to see.
pub struct Setup {
    root: TempDir,
    /// The names of the stand-in, below the root.
    links: Vec<String>,
    variables: Vec<(&'static str, OsString)>,
    fallback: Fallback,
}

impl Setup {
    /// With NVRTC and cuBLASLt in the system's places.
    pub fn new() -> Self {
        Self::driver_only().install("system", NVRTC).install("system", CUBLASLT)
    }

    pub fn driver_only() -> Self {
        Self { root: TempDir::new().unwrap(), links: Vec::new(), variables: Vec::new(), fallback: Fallback::DENIED }
            .install("system", "libcuda.so.1")
    }

    /// Adds a library to a folder below the root, which is also the working directory.
    pub fn install(mut self, folder: &str, name: &str) -> Self {
        self.links.push(format!("{folder}/{name}"));
        self
    }

    pub fn set(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    pub fn allow(self, fallback: Fallback) -> Self {
        Self { fallback, ..self }
    }

    /// Sets a variable to a folder below the root.
    pub fn point(self, variable: &'static str, folder: &str) -> Self {
        let folder = self.root().join(folder);
        self.set(variable, folder)
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Runs the calling test again in a child, where this call runs `body` and the test's other calls do nothing.
    #[track_caller]
    pub fn run(&self, body: impl FnOnce() -> Result<()>) {
        let this_call = std::panic::Location::caller().to_string();
        if let Ok(chosen) = env::var(CHOSEN) {
            if chosen == this_call {
                body().unwrap();
                assert_eq!(super::counts().broken_rules, 0);
                println!("finished {this_call}");
            }
            return;
        }
        let Some(library) = &*LIBRARY else { return gate::skip("the stand-in CUDA driver needs g++") };
        for link in self.links.iter().map(|link| self.root().join(link)).filter(|link| !link.exists()) {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(library, link).unwrap();
        }

        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).current_dir(self.root());
        child.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).env(CHOSEN, &this_call);
        child.env("LD_LIBRARY_PATH", self.root().join("system")).env("STAND_IN_SOURCES", SOURCES);
        child.env("POLYKERN_CACHE_DIR", library.parent().unwrap());
        self.fallback.apply(&mut child);
        child
            .envs(env::vars_os().filter(|(name, _)| name == "POLYKERN_REQUIRE_PROOFS" || name == "POLYKERN_ALL_CASES"));
        let output = child.envs(self.variables.iter().cloned()).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let lines = Vec::from_iter(stdout.lines());
        let finished = output.status.success() && stdout.contains(&format!("finished {this_call}"));
        let last_lines = lines[lines.len().saturating_sub(8)..].join("\n");
        assert!(finished, "the child of {this_call} ended with {}:\n{last_lines}\n{stderr}", output.status);
        self.fallback.check(&stderr);
        stderr.lines().filter_map(|line| Some(line.strip_prefix("skipped ")?.split_once(": ")?.1)).for_each(gate::skip);
        lines.iter().filter(|line| line.contains("cases passed")).for_each(|summary| println!("{summary}"));
    }
}
