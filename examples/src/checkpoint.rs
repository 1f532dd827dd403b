//! Weights in safetensors files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use polykern::{DType, Device, Operator, Tensor, TensorRef, View, ops};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::Deserialize;

use crate::ModelFiles;

/// How many elements are read at a time. Mapping the file instead would keep a second copy of the model resident.
const PIECE_LEN: usize = 1 << 18;

/// The tensors of one `model.safetensors`, or of several shards.
pub struct Checkpoint {
    tensors: BTreeMap<String, Stored>,
    device: Device,
    /// Pinned memory is aligned for every type, and is what a device copies from fastest.
    piece: Tensor,
}

struct Stored {
    path: PathBuf,
    offset: u64,
    info: TensorInfo,
    used: bool,
}

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

impl Checkpoint {
    /// Reads the headers, ready to load tensors onto `device`.
    pub fn open(files: &ModelFiles, device: &Device) -> Result<Self> {
        const SINGLE: &str = "model.safetensors";
        let index = if files.find(SINGLE)?.is_some() { None } else { files.json("model.safetensors.index.json")? };
        let shards: BTreeSet<String> = match index {
            Some(ShardIndex { weight_map }) => weight_map.into_values().collect(),
            None => [SINGLE.to_owned()].into(),
        };
        let mut tensors = BTreeMap::new();
        for shard in shards {
            ensure!(Path::new(&shard).file_name() == Some(shard.as_ref()), "the shard {shard:?} is not a file's name");
            let path = files.require(&shard)?;
            tensors.extend(read_header(&path).with_context(|| format!("cannot read {}", path.display()))?);
        }
        let piece = device.pinned(DType::U8, [PIECE_LEN * size_of::<f32>()])?;
        Ok(Self { tensors, device: device.clone(), piece })
    }

    /// The type that a tensor is stored in.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        match self.stored(name)?.info.dtype {
            Dtype::F32 => Ok(DType::F32),
            Dtype::F16 => Ok(DType::F16),
            Dtype::BF16 => Ok(DType::BF16),
            other => bail!("the tensor {name} is stored as {other}; only F32, F16 and BF16 are supported"),
        }
    }

    /// Loads the named tensors as one, converted to `dtype` and joined along their first axis. Each comes with the
    /// length of that axis, and `rest` is the shape that they all have after it.
    pub fn load(&mut self, parts: &[(String, usize)], rest: &[usize], dtype: DType) -> Result<Tensor> {
        for (name, rows) in parts {
            let (expected, found) = ([&[*rows], rest].concat(), &self.stored(name)?.info.shape);
            ensure!(*found == expected, "the tensor {name} has shape {found:?}, but config.json implies {expected:?}");
        }
        let (rows, row_len) = (parts.iter().map(|(_, rows)| rows).sum(), rest.iter().product::<usize>());
        let mut joined = self.device.zeros(dtype, [rows * row_len])?;
        let mut start = 0;
        for (name, rows) in parts {
            let mut part = joined.view_mut().slice(0, start..start + rows * row_len)?;
            self.read_into(&mut part, name).with_context(|| format!("cannot load the tensor {name}"))?;
            start += part.len();
        }
        Ok(joined.into_shape([&[rows], rest].concat())?)
    }

    /// The names of the tensors that have not been loaded.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().filter(|(_, stored)| !stored.used).map(|(name, _)| name.as_str())
    }

    fn stored(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).with_context(|| format!("the checkpoint lacks the tensor {name}"))
    }

    fn read_into(&mut self, flat: &mut TensorRef, name: &str) -> Result<()> {
        let dtype = self.dtype(name)?;
        let stored = self.tensors.get_mut(name).context("it is missing")?;
        stored.used = true;
        let mut file = File::open(&stored.path)?;
        file.seek(SeekFrom::Start(stored.offset))?;
        for start in (0..flat.len()).step_by(PIECE_LEN) {
            let len = PIECE_LEN.min(flat.len() - start);
            let bytes = &mut self.piece.as_mut_slice::<u8>()?[..len * dtype.size()];
            file.read_exact(bytes)?;
            let piece = View::from_bytes(bytes, dtype, [len])?;
            let mut target = flat.view_mut().slice(0, start..start + len)?;
            if dtype == target.dtype() {
                target.copy_from(&piece)?;
            } else {
                ops::Cast(target.dtype()).call_into(&mut [&mut target], &[&*self.device.upload(&piece)?])?;
            }
        }
        Ok(())
    }
}

/// The file starts with the length of a JSON header, then comes that header, and then the data.
fn read_header(path: &Path) -> Result<Vec<(String, Stored)>> {
    let mut file = File::open(path)?;
    let file_len = file.metadata()?.len();
    let mut prefix = [0; 8];
    file.read_exact(&mut prefix).with_context(|| format!("it is truncated: it has only {file_len} bytes"))?;
    let header_len = u64::from_le_bytes(prefix);
    let data_start = header_len.saturating_add(prefix.len() as u64);
    ensure!(
        data_start <= file_len,
        "it is truncated, or not safetensors (a Git LFS pointer?): its header would end after its {file_len} bytes"
    );
    let header: Metadata =
        serde_json::from_reader(BufReader::new(file.take(header_len))).context("its header is damaged")?;
    let expected_len = data_start.saturating_add(header.data_len() as u64);
    ensure!(file_len == expected_len, "it is truncated or damaged: it has {file_len} bytes instead of {expected_len}");

    let locate = |info: &TensorInfo| {
        let offset = data_start + info.data_offsets.0 as u64;
        Stored { path: path.to_owned(), offset, info: info.clone(), used: false }
    };
    Ok(header.tensors().into_iter().map(|(name, info)| (name, locate(info))).collect())
}
