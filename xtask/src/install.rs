//! `cargo xtask install`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace;

const FOLDERS: [&str; 4] = ["bin", "include", "lib", "lib/pkgconfig"];

#[derive(clap::Args)]
pub struct Options {
    /// The folder that receives bin, include and lib.
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    for folder in FOLDERS.map(|name| options.prefix.join(name)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    install_file(&workspace::build_binary("polykern-cli", "polykern")?, &options.prefix.join("bin"))
}

/// Copies and then renames, because a program that is running cannot be overwritten.
fn install_file(source: &Path, folder: &Path) -> Result<()> {
    let destination = folder.join(source.file_name().context("the file to install has no name")?);
    let partial = destination.with_extension("partial");
    fs::copy(source, &partial)
        .and_then(|_| fs::rename(&partial, &destination))
        .with_context(|| format!("cannot write {}", destination.display()))?;
    eprintln!("installed {}", destination.display());
    Ok(())
}
