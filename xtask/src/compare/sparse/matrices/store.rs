//! The cache of matrices on disk.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempDir};

use super::{Csr, Source, real};

pub const PLAIN_FILE: &str = "matrix.mtx";
pub const GZIP_FILE: &str = "matrix.mtx.gz";

/// A change to any of these makes the stored matrices stale.
const GENERATORS: [&str; 5] = [
    include_str!("mod.rs"),
    include_str!("graph.rs"),
    include_str!("real.rs"),
    include_str!("stencil.rs"),
    include_str!("../../random.rs"),
];

/// Files appear whole or not at all, so a run may be interrupted.
pub struct Store {
    root: PathBuf,
    seed: u64,
}

impl Store {
    pub fn new(cache: &Path, seed: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        GENERATORS.hash(&mut hasher);
        Self { root: cache.join(format!("seed-{seed}-{:x}", hasher.finish())), seed }
    }

    /// The folder with the matrix's CSR files.
    pub fn folder_of(&self, source: Source) -> Result<PathBuf> {
        let folder = self.root.join(source.to_string());
        if !folder.exists() {
            fs::create_dir_all(&self.root)?;
            let draft = TempDir::new_in(&self.root)?;
            source.generate(self.seed)?.save(draft.path())?;
            fs::rename(draft.path(), &folder)?;
        }
        Ok(folder)
    }

    /// The `matrix` of `source` as [`PLAIN_FILE`] or [`GZIP_FILE`]. A real file keeps the text that it came with.
    pub fn market_file(&self, source: Source, matrix: &Csr, name: &str) -> Result<PathBuf> {
        let path = self.folder_of(source)?.join(name);
        if !path.exists() {
            let mut draft = NamedTempFile::new_in(&self.root)?;
            match (source, name) {
                (Source::File(file), GZIP_FILE) => return Ok(real::path(file)),
                (Source::File(file), _) => {
                    _ = io::copy(&mut GzDecoder::new(File::open(real::path(file))?), &mut draft)?
                }
                (_, GZIP_FILE) => {
                    _ = write_text(matrix, GzEncoder::new(&mut draft, Compression::default()))?.finish()?
                }
                _ => _ = write_text(matrix, &mut draft)?,
            }
            draft.persist(&path)?;
        }
        Ok(path)
    }
}

/// With all 17 digits, and not by our own writer, whose habits might suit our own reader.
fn write_text<W: Write>(matrix: &Csr, out: W) -> io::Result<W> {
    let mut out = BufWriter::new(out);
    writeln!(out, "%%MatrixMarket matrix coordinate real general")?;
    writeln!(out, "{} {} {}", matrix.rows(), matrix.width, matrix.entries())?;
    matrix
        .all_entries()
        .try_for_each(|(row, column, value)| writeln!(out, "{} {} {value:.16e}", row + 1, column + 1))?;
    Ok(out.into_inner()?)
}
