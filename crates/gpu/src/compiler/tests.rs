use std::ffi::c_void;

use polykern_core::backend::{Address, DeviceInfo, Memory};
use polykern_core::{ensure, error};

use super::*;
use crate::vendor::{Stream, Traits};

/// A vendor whose binary is the source. It cannot compile `broken`, and does not load `stale`.
struct Fake {
    traits: Traits,
    calls: Mutex<Vec<String>>,
}

struct Loaded;

impl Function for Loaded {}

impl Context for Fake {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn compile(&self, source: &str) -> Result<(Arc<dyn Function>, Option<Vec<u8>>)> {
        self.calls.lock().unwrap().push(format!("compile {source}"));
        ensure!(source != "broken", Backend, "it does not compile");
        Ok((Arc::new(Loaded), Some(source.into())))
    }

    fn load(&self, binary: &[u8]) -> Result<Arc<dyn Function>> {
        self.calls.lock().unwrap().push(format!("load {}", String::from_utf8_lossy(binary)));
        if binary == b"stale" { Err(error!(Backend, "the driver has changed")) } else { Ok(Arc::new(Loaded)) }
    }

    fn allocate(&self, _: usize, _: Memory) -> Result<Address> {
        unreachable!()
    }

    unsafe fn free(&self, _: Address, _: Memory) {
        unreachable!()
    }

    unsafe fn stream(&self, _: Option<*mut c_void>) -> Result<Box<dyn Stream>> {
        unreachable!()
    }
}

/// What a new process asks of the vendor's compiler of this `version`, when threads want `sources` all at once.
fn calls(folder: &Path, version: &str, sources: &[&str]) -> Vec<String> {
    let (info, compiler) = (DeviceInfo::default(), version.into());
    let traits = Traits { info, f64: true, warp: None, emulated: false, argument_bytes: 1024, compiler };
    let fake = Arc::new(Fake { traits, calls: Mutex::default() });
    let compiler = &Compiler { context: fake.clone(), loaded: Mutex::default(), folder: Some(folder.into()) };
    std::thread::scope(|scope| {
        for &source in sources {
            scope.spawn(move || assert_eq!(compiler.get(source, || source.into()).is_ok(), source != "broken"));
        }
    });
    let mut calls = fake.calls.lock().unwrap().clone();
    calls.sort();
    calls
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_kernel_is_compiled_once_for_each_compiler() {
    let home = tempfile::tempdir().unwrap();
    let folder = &home.path().join("polykern/kernels");
    assert_eq!(calls(folder, "1", &["a", "a", "b", "a"]), ["compile a", "compile b"]);
    assert_eq!(calls(folder, "1", &["a", "a", "c"]), ["compile c", "load a"]);
    assert_eq!(calls(folder, "2", &["a"]), ["compile a"]);
    assert_eq!(entries(folder).len(), 4, "no temporary file is left");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata().unwrap()) & 0o777, 0o700);
}

#[test]
fn a_damaged_entry_is_rebuilt_and_never_reaches_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let run = || calls(folder.path(), "1", &["kernel"]);
    run();
    let path = entries(folder.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    let cut = &whole[..whole.len() - 1];
    for damaged in [&[][..], &whole[..7], cut, &[cut, b"?"].concat(), &[&whole[..], b"?"].concat()] {
        fs::write(&path, damaged).unwrap();
        assert_eq!([run(), run()], [["compile kernel"], ["load kernel"]]);
    }
}

#[test]
fn an_entry_that_the_driver_refuses_is_compiled_again() {
    let folder = tempfile::tempdir().unwrap();
    calls(folder.path(), "1", &["stale"]);
    assert_eq!(calls(folder.path(), "1", &["stale"]), ["compile stale", "load stale"]);
}

#[test]
fn a_folder_that_cannot_be_written_only_costs_time() {
    // Permissions would not stop the superuser, but nobody can make a folder inside a file.
    let file = tempfile::NamedTempFile::new().unwrap();
    for _ in 0..2 {
        assert_eq!(calls(&file.path().join("kernels"), "1", &["a", "a"]), ["compile a"]);
    }
}

#[test]
fn a_failure_to_compile_is_not_kept() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(calls(folder.path(), "1", &["broken", "broken"]), ["compile broken", "compile broken"]);
    assert!(entries(folder.path()).is_empty());
}
