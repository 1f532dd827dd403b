//! The pinned versions of the sparse suite's peers, and how each is installed. faer's is in its `Cargo.toml`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::folder::Folder;
use super::recipes::{compile, create_environment};
use crate::compare::Isa;
use crate::workspace;

const CONDA_PACKAGES: &[&str] = &["python=3.11", "pip", "eigen=5.0.1"];
const PIP_PACKAGES: &[&str] = &["mkl-devel==2026.2.2", "scipy==1.17.1", "numpy==2.4.6"];

pub fn environment(folder: &Folder) -> Result<PathBuf> {
    let prefix = folder.path("sparse");
    let mut pip = Command::new(prefix.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet"]).args(PIP_PACKAGES);
    folder.step("sparse", (), &mut [&mut create_environment(folder, "sparse", CONDA_PACKAGES), &mut pip])?;
    Ok(prefix)
}

/// The name that both GCC and rustc have for the processor to compile for.
fn processor(isa: Isa) -> &'static str {
    match isa {
        Isa::Native => "native",
        Isa::Avx2 => "x86-64-v3",
    }
}

pub fn mkl_driver(folder: &Folder) -> Result<PathBuf> {
    let prefix = environment(folder)?;
    // Intel's OpenMP runs the driver's own loops too. GCC's must be left out: on loading, it would pin the process to
    // one core, and MKL would then put all its threads there.
    let libraries = ["-l:libmkl_intel_lp64.so.3", "-l:libmkl_intel_thread.so.3", "-l:libmkl_core.so.3", "-liomp5"];
    let flags =
        [&["-O3", "-fopenmp", "-rdynamic", "-Wl,--no-as-needed"], &libraries[..], &["-Wl,--as-needed"]].concat();
    compile(folder, "sparse_mkl.cpp", &[prefix.join("include")], prefix.join("lib"), &flags)
}

pub fn eigen_driver(folder: &Folder, isa: Isa) -> Result<PathBuf> {
    let headers = environment(folder)?.join("include/eigen3");
    let build = folder.path(&format!("eigen-{}", processor(isa)));
    fs::create_dir_all(&build)?;
    let architecture = format!("-march={}", processor(isa));
    // GCC 12 warns about its own AVX-512 headers.
    let flags = ["-O3", &architecture, "-fopenmp", "-DNDEBUG", "-Wno-maybe-uninitialized", "-Wno-uninitialized"];
    compile(folder, "sparse_eigen.cpp", &[headers], build, &flags)
}

pub fn faer_driver(folder: &Folder, isa: Isa) -> Result<PathBuf> {
    let (package, build) = (workspace::peer_sources().join("faer"), format!("faer-{}", processor(isa)));
    let mut cargo = workspace::cargo();
    cargo.args(["build", "--release", "--locked", "--target-dir", &build, "--manifest-path"]);
    cargo.arg(package.join("Cargo.toml")).env("RUSTFLAGS", format!("-C target-cpu={}", processor(isa)));
    let sources = ["Cargo.lock", "src/main.rs", "../../src/request.rs", "../../src/timing.rs"];
    let contents = sources.iter().map(|source| fs::read(package.join(source))).collect::<Result<Vec<_>, _>>()?;
    folder.step(&build, contents, &mut [&mut cargo])?;
    Ok(folder.path(&build).join("release/sparse-faer"))
}
