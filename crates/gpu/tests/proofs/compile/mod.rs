//! The real NVRTC and hipRTC accept the kernels, and keep all the variables of the sparse ones in registers.

mod recorder;
mod sources;

use polykern_core::{ErrorKind, Result};
use polykern_gpu::vendor::{Hiprtc, Nvrtc, Rtc};

use crate::gate;

fn nvrtc(capability: i32) -> Result<Rtc> {
    Nvrtc::load(12..=13)?.compiler(capability)
}

fn hiprtc(target: &str) -> Result<Rtc> {
    Hiprtc::load(6..=7)?.compiler(target)
}

/// Makes it an error for a kernel to keep anything in a thread's private memory, as it does when registers spill.
fn refusing_spills(compiler: Rtc) -> Result<Rtc> {
    let options = match compiler.target().starts_with("gfx") {
        true => ["-Wframe-larger-than=0", "-Werror=frame-larger-than"],
        false => ["--ptxas-options=--warn-on-local-memory-usage", "--ptxas-options=--warning-as-error"],
    };
    options.into_iter().try_fold(compiler, Rtc::with_option)
}

/// An array with an index that is known only at run time cannot be in registers.
const SPILLS: &str = "extern \"C\" __global__ void entry(int* at) {
    int copy[999];
    for (int i = 0; i < 999; i++) copy[at[i]] = i;
    at[0] = copy[at[1]];
}";

fn compile_every_kernel(target: &str, warp: usize, compiler: impl Fn() -> Result<Rtc>) {
    if !gate::runs_slow_proofs() {
        return;
    }
    let (lenient, strict) = (compiler().unwrap(), compiler().and_then(refusing_spills).unwrap());
    assert_eq!(lenient.target(), target);
    assert!(lenient.compile(SPILLS).is_ok() && strict.compile(SPILLS).is_err());
    let [recorded, wanted] = [recorder::WARP, warp].map(|warp| format!("#define WARP {warp}\n"));
    let mut failures = Vec::new();
    for source in &*sources::CHOSEN {
        assert!(source.contains(&recorded));
        let is_sparse = source.contains("\n// sparse ") || source.contains("\n// sweep\n");
        let compiler = if is_sparse { &strict } else { &lenient };
        match compiler.compile(&source.replace(&recorded, &wanted)) {
            Ok(binary) => assert!(binary.starts_with(b"\x7fELF")),
            Err(log) => failures.push(format!("{}{log}", source.split("#define FIELDS").next().unwrap())),
        }
    }
    let (failed, all) = (failures.len(), sources::CHOSEN.len());
    assert!(failed == 0, "{failed} of {all} kernels failed for {target}:\n{}", failures[..failed.min(5)].join("\n\n"));
    println!("compiled {all} kernels for {target}");
}

#[test]
fn sm_80() {
    compile_every_kernel("sm_80", 32, || nvrtc(80));
}

#[test]
fn sm_90a() {
    compile_every_kernel("sm_90a", 32, || nvrtc(90));
}

#[test]
fn gfx942() {
    compile_every_kernel("gfx942", 64, || hiprtc("gfx942"));
}

#[test]
fn gfx1100() {
    compile_every_kernel("gfx1100", 32, || hiprtc("gfx1100"));
}

fn check_log(compiler: Result<Rtc>) {
    let Ok(compiler) = compiler.map_err(gate::skip) else { return };
    let error = compiler.compile("__global__ void entry() { undeclared_name(); }").unwrap_err();
    assert!(error.kind() == ErrorKind::Backend && error.to_string().contains("undeclared_name"), "{error:?}");
}

#[test]
fn an_error_holds_the_log_of_nvrtc() {
    check_log(nvrtc(80));
}

#[test]
fn an_error_holds_the_log_of_hiprtc() {
    check_log(hiprtc("gfx942:sramecc+:xnack-"));
}

#[test]
fn a_device_that_is_newer_than_nvrtc_gets_ptx() {
    let Ok(compiler) = nvrtc(990).map_err(gate::skip) else { return };
    let ptx = compiler.compile("extern \"C\" __global__ void entry() {}").unwrap();
    assert!(String::from_utf8_lossy(&ptx).contains(".entry entry") && ptx.ends_with(&[0]));
}
