//! Files of raw elements.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::Pod;

pub fn read<T: Pod>(path: &Path) -> Result<Vec<T>> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut elements = vec![T::zeroed(); usize::try_from(file.metadata()?.len())? / size_of::<T>()];
    file.read_exact(bytemuck::cast_slice_mut(&mut elements))?;
    Ok(elements)
}

pub fn write<T: Pod>(path: &Path, elements: &[T]) -> Result<()> {
    fs::write(path, bytemuck::cast_slice(elements)).with_context(|| format!("cannot write {}", path.display()))
}
