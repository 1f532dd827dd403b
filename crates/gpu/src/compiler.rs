//! Compiled kernels, kept in memory for the life of a device and on disk for each user.
//!
//! An entry on disk is named by the hash of the compiler and the source, and starts with the hash of its binary. One that
//! is missing, damaged or refused by the driver is compiled again. The cache is disposable, so failing to write it is
//! no error.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use polykern_core::Result;
use sha2::{Digest, Sha256};

use crate::vendor::{Context, Function};

/// Holding the lock is compiling, so threads that want one kernel compile it once, and others go ahead.
type Entry = Arc<Mutex<Option<Arc<dyn Function>>>>;

pub struct Compiler {
    context: Arc<dyn Context>,
    /// By the generated part of the source, which names the fixed parts.
    loaded: Mutex<HashMap<String, Entry>>,
    folder: Option<PathBuf>,
}

impl Compiler {
    pub fn new(context: Arc<dyn Context>) -> Self {
        let chosen = std::env::var_os("POLYKERN_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("polykern"))).map(|folder| folder.join("kernels"));
        Self { context, loaded: Mutex::default(), folder }
    }

    /// The kernel that `key` stands for. `source` is called only if it is not loaded yet.
    pub fn get(&self, key: &str, source: impl FnOnce() -> String) -> Result<Arc<dyn Function>> {
        let entry =
            self.loaded.lock().unwrap_or_else(PoisonError::into_inner).entry(key.to_owned()).or_default().clone();
        let mut entry = entry.lock().unwrap_or_else(PoisonError::into_inner);
        let function = entry.take().map_or_else(|| self.load_or_compile(&source()), Ok)?;
        Ok(entry.insert(function).clone())
    }

    fn load_or_compile(&self, source: &str) -> Result<Arc<dyn Function>> {
        let hash = Sha256::new().chain_update(&self.context.traits().compiler).chain_update([0]).chain_update(source);
        let name = hash.finalize().iter().fold(String::new(), |mut name, byte| {
            _ = write!(name, "{byte:02x}");
            name
        });
        let path = self.folder.as_ref().map(|folder| folder.join(name));
        if let Some(function) = path.as_deref().and_then(read).and_then(|binary| self.context.load(&binary).ok()) {
            return Ok(function);
        }
        let (function, binary) = self.context.compile(source)?;
        if let (Some(path), Some(binary)) = (path, binary) {
            _ = write(&path, &binary);
        }
        Ok(function)
    }
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let entry = fs::read(path).ok()?;
    let (hash, binary) = entry.split_at_checked(Sha256::output_size())?;
    (*Sha256::digest(binary) == *hash).then(|| binary.to_vec())
}

/// Readers see either no entry or a whole one.
fn write(path: &Path, binary: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(binary))?;
    file.write_all(binary)?;
    file.persist(path)?;
    Ok(())
}
