//! Inputs to compute on. Zeros would flatter a processor, and hide mistakes.

use polykern::ops::Map;
use polykern::{DType, Device, Expr, Operator, Result, Scalar, Tensor, with_element};

/// Makes tensors on one device. The same calls give the same values on every device.
pub struct Random<'a> {
    device: &'a Device,
    numbers: fastrand::Rng,
}

impl<'a> Random<'a> {
    pub fn new(device: &'a Device) -> Self {
        Self { device, numbers: fastrand::Rng::with_seed(0) }
    }

    /// Uniform between `-bound` and `bound`.
    pub fn uniform(&mut self, dtype: DType, shape: &[usize], bound: f32) -> Result<Tensor> {
        self.fill(dtype, shape, |numbers| bound * (2.0 * numbers.f32() - 1.0))
    }

    /// Positions along an axis of length `len`.
    pub fn indices(&mut self, count: usize, len: usize) -> Result<Tensor> {
        self.fill(DType::I64, &[count], |numbers| numbers.u64(..len as u64))
    }

    fn fill<V: Into<Scalar>>(
        &mut self,
        dtype: DType,
        shape: &[usize],
        draw: impl Fn(&mut fastrand::Rng) -> V,
    ) -> Result<Tensor> {
        let mut host = self.device.pinned(dtype, shape)?;
        with_element!(dtype, T => host.as_mut_slice::<T>()?.fill_with(|| draw(&mut self.numbers).into().to()));
        self.device.upload(&host)
    }
}

/// `first`, `first + 1` and so on: the positions of `count` tokens.
pub fn positions(device: &Device, first: usize, count: usize) -> Result<Tensor> {
    let mut positions = device.zeros(DType::I64, [count])?;
    let counting = Map::new(Expr::index(0) + first as i64);
    counting.call_into(&mut [&mut positions], &[])?;
    Ok(positions)
}
