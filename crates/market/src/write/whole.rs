//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use polykern_core::{Result, error};

/// Lets `fill` write a file, which takes the place of `path` only when all of it is on the disk.
///
/// A link is followed, and a file that is replaced keeps its permissions. What is no regular file, such as a pipe,
/// cannot be replaced and is written to directly.
pub fn write_whole(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = match fs::metadata(path) {
        Ok(old) if !old.is_file() => File::create(path).and_then(|mut stream| fill(&mut stream)),
        Ok(old) if old.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
        Ok(old) => fs::canonicalize(path).and_then(|target| replace(&target, Some(old.permissions()), fill)),
        Err(_) => replace(path, None, fill),
    };
    written.map_err(|error| error!(Io, "cannot write: {error}"))
}

fn replace(
    path: &Path,
    permissions: Option<fs::Permissions>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Renaming is atomic only within one file system. Opening the draft here gives it the permissions of any new
    // file, where a temporary one would be private.
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new().prefix(".polykern-").make_in(folder, |draft| File::create_new(draft))?;
    let file = draft.as_file_mut();
    permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
    fill(file)?;
    file.sync_all()?;
    draft.persist(path)?;
    Ok(())
}
