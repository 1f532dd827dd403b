//! Moving elements between devices, and in and out of the host's reach.

use std::sync::Arc;

use polykern_core::backend::Direction;
use polykern_core::{Element, Result, ensure, host};

use super::{Tensor, TensorRef, ViewMut};
use crate::runtime::{Access, Buffer, Lane};
use crate::{Device, Operator, ops};

impl TensorRef {
    /// Overwrites this tensor with `source`, which has its type, broadcasts to its shape, and may be anywhere.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        let (to, from) = (self.home().cloned(), source.home());
        let same_device = |device: &Device| self.is_usable_on(device) && source.is_usable_on(device);
        if to.as_ref().or(from).is_none_or(same_device) {
            return ops::Copy.call_into(&mut [self], &[source]);
        }
        let (here, there) = (self.desc(), source.desc());
        ensure!(here.dtype() == there.dtype(), Type, "copy: expected a source of {}, got {there}", here.dtype());
        there.broadcast(here.shape()).map_err(|error| error.within("copy"))?;

        if here.is_empty() {
            return Ok(());
        }
        // Waiting first also reports a fault in the work that made the source.
        source.wait(Access::Read)?;

        // Bytes cross in one piece, so each side rearranges on its own device as far as it has to.
        if !there.is_contiguous() {
            return self.copy_from(&ops::Copy.call(&[source])?.view());
        }
        if !here.is_contiguous() || here.shape() != there.shape() {
            let staged = to.map_or_else(Device::cpu, Ok)?.upload(source)?;
            return ops::Copy.call_into(&mut [self], &[&staged]);
        }
        let (device, direction) = match (to.as_ref().filter(|_| !self.is_on_host()), from) {
            (Some(device), _) if source.is_on_host() => (device, Direction::HostToDevice),
            (None, Some(device)) => (device, Direction::DeviceToHost),
            _ => return self.copy_from(&Device::cpu()?.upload(source)?.view()),
        };
        let queued = self.copy_bytes(source, direction, device.lane());
        queued.and(device.lane().synchronize())
    }

    /// Which way a copy from `source` goes, if it is one piece between `device` and that device's pinned memory.
    pub(crate) fn pinned_direction(&self, source: &Self, device: &Device) -> Option<Direction> {
        let one_piece = self.desc() == source.desc() && self.desc().is_contiguous() && !self.is_empty();
        match (self.home(), source.home(), one_piece && [self.device(), source.device()] == [Some(device); 2]) {
            (Some(_), None, true) => Some(Direction::HostToDevice),
            (None, Some(_), true) => Some(Direction::DeviceToHost),
            _ => None,
        }
    }

    /// Queues a copy between contiguous tensors of one size, which are where `direction` says. Unless both belong to the
    /// lane's device, the caller waits for it.
    pub(crate) fn copy_bytes(&mut self, source: &Self, direction: Direction, lane: &Arc<Lane>) -> Result<()> {
        let buffers = [(self.buffer(), Access::Write), (source.buffer(), Access::Read)];
        let buffers = buffers.into_iter().filter_map(|(buffer, access)| Some((buffer?, access)));
        let _turns = Buffer::take_turns(buffers.clone());
        let (uses, bytes) =
            (buffers.map(|(buffer, access)| (buffer.history(), access)), self.len() * self.dtype().size());
        // SAFETY: both sides are borrowed or locked, and then either tracked or waited for.
        lane.submit(uses, |queue| unsafe { queue.copy(self.address(), source.address(), bytes, direction) })
    }

    /// A row-major copy on `device`.
    pub fn to_device(&self, device: &Device) -> Result<Tensor> {
        device.upload(self)
    }

    /// The elements in row-major order. `T` must be the tensor's type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.require_type::<T>("to_vec")?;
        let mut elements = Vec::new();
        elements.try_reserve_exact(self.len()).map_err(|_| host::out_of_memory(self.len() * size_of::<T>()))?;
        elements.resize(self.len(), T::default());
        ViewMut::new(&mut elements, self.shape())?.copy_from(self)?;
        Ok(elements)
    }

    /// The only element. `T` must be the tensor's type.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.require_type::<T>("item")?;
        ensure!(self.len() == 1, Shape, "item: expected one element, got {}", self.desc());
        let mut element = [T::default()];
        ViewMut::new(&mut element, self.shape())?.copy_from(self)?;
        Ok(element[0])
    }

    /// The elements themselves, if they are contiguous in host memory and no [`Recording`](crate::Recording) writes
    /// them.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.require_plain::<T>("as_slice", Access::Read)?;
        // SAFETY: the elements are contiguous `T` in host memory, and nothing writes them while `self` is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(self.address().0.cast(), self.len()) })
    }

    /// The elements themselves, if they are contiguous in host memory and no [`Recording`](crate::Recording) holds
    /// them.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require_plain::<T>("as_mut_slice", Access::Write)?;
        // SAFETY: the elements are contiguous `T` in host memory, and nothing else can reach them during the borrow.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.address().0.cast(), self.len()) })
    }

    pub(crate) fn wait(&self, access: Access) -> Result<()> {
        self.buffer().map_or(Ok(()), |buffer| buffer.history().wait(access))
    }

    /// Whether a recording could change the elements while they are borrowed.
    pub(crate) fn is_written_by_a_recording(&self) -> bool {
        self.buffer().is_some_and(|buffer| buffer.is_contended(Access::Read))
    }

    pub(crate) fn is_on_host(&self) -> bool {
        self.home().is_none_or(|device| device.info().host_memory)
    }

    fn require_type<T: Element>(&self, call: &str) -> Result<()> {
        ensure!(self.dtype() == T::DTYPE, Type, "{call}: expected a tensor of {}, got {}", T::DTYPE, self.desc());
        Ok(())
    }

    fn require_plain<T: Element>(&self, call: &str, access: Access) -> Result<()> {
        self.require_type::<T>(call)?;
        ensure!(self.is_on_host(), Device, "{call}: expected host memory, got {self:?}; use to_vec or copy_from");
        ensure!(self.desc().is_contiguous(), Shape, "{call}: expected a contiguous tensor, got {}", self.desc());
        let free = self.buffer().is_none_or(|buffer| !buffer.is_contended(access));
        ensure!(free, Argument, "{call}: a recording holds this tensor; use to_vec or copy_from");
        self.wait(access)
    }
}
