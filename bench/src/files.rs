//! Operands and results as files of raw elements in the working folder. They pass through a small buffer, so that a
//! copy of them does not count towards the peak of memory.

use std::fs::File;
use std::io::{Read, Seek, Write};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use polykern::{DType, Device, Element, Tensor, TensorRef, View};

const BUFFER_ELEMENTS: usize = 1 << 18;

/// Repeats the file `name` until it fills `shape`.
pub fn load(device: &Device, dtype: DType, name: &str, shape: &[usize]) -> Result<Tensor> {
    let mut file = File::open(name).with_context(|| format!("cannot read the input {name}"))?;
    let (len, period) = (shape.iter().product::<usize>(), usize::try_from(file.metadata()?.len())? / dtype.size());
    ensure!(period > 0, "the input {name} is empty");
    let (mut tensor, mut bytes, mut filled) = (device.zeros(dtype, [len])?, Vec::new(), 0);
    while filled < len {
        let count = BUFFER_ELEMENTS.min(len - filled).min(period - filled % period);
        bytes.resize(count * dtype.size(), 0);
        file.read_exact(&mut bytes)?;
        tensor.view_mut().slice(0, filled..filled + count)?.copy_from(&View::from_bytes(&bytes, dtype, [count])?)?;
        filled += count;
        if filled % period == 0 {
            file.rewind()?;
        }
    }
    Ok(tensor.into_shape(shape)?)
}

/// Writes `tensor`, whose elements are `T`, to the file `name` in the folder `result`.
pub fn save<T: Element + Pod>(name: &str, tensor: &TensorRef) -> Result<()> {
    let (mut file, flat) = (File::create(format!("result/{name}"))?, tensor.reshape([tensor.len()])?);
    for start in (0..flat.len()).step_by(BUFFER_ELEMENTS) {
        let part = flat.view().slice(0, start..flat.len().min(start + BUFFER_ELEMENTS))?;
        file.write_all(bytemuck::cast_slice(&part.to_vec::<T>()?))?;
    }
    Ok(())
}
