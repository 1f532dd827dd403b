//! An operand on a device, with the memory around it under watch.

use polykern::{DType, Device, Result, Tensor, ViewMut, with_element};

use crate::Failure;
use crate::array::Array;
use crate::layout::Placement;

pub struct Placed<'a> {
    operand: &'a Array,
    placement: Placement,
    /// What the storage held before the call.
    before: Array,
    storage: Tensor,
}

impl<'a> Placed<'a> {
    /// Puts `operand` on `device`, in a storage that `surround` fills.
    pub fn new(device: &Device, operand: &'a Array, surround: fn(DType, &[usize]) -> Array) -> Result<Self> {
        let placement = operand.placement();
        let mut before = surround(operand.dtype(), &[placement.storage_len()]);
        placement.spread(operand, &mut before);

        let mut storage = device.zeros(before.dtype(), before.shape())?;
        // Host memory is reached directly, so that a fault in the copy kernel fails only the cases that are about it.
        if device.info().host_memory {
            with_element!(before.dtype(), T => storage.as_mut_slice::<T>()?.copy_from_slice(before.elements()));
        } else {
            let source = before.view()?;
            storage.copy_from(&source)?;
        }
        Ok(Self { operand, placement, before, storage })
    }

    pub fn view(&mut self) -> Result<ViewMut<'_>> {
        self.placement.view(&mut self.storage)
    }

    /// Checks that nothing in the storage has changed.
    pub fn check_untouched(&self, role: &str) -> Result<(), Failure> {
        self.compare(&self.download()?, role)
    }

    /// What the operand holds now, if nothing else in the storage has changed.
    pub fn written(&self, role: &str) -> Result<Array, Failure> {
        let (mut after, mut written) = (self.download()?, self.operand.clone());
        self.placement.collect(&after, &mut written);
        self.placement.spread(self.operand, &mut after);
        self.compare(&after, role).map(|()| written)
    }

    fn download(&self) -> Result<Array> {
        let mut after = Array::blank(self.before.dtype(), self.before.shape());
        if self.storage.device().is_some_and(|device| device.info().host_memory) {
            with_element!(after.dtype(), T => after.elements_mut::<T>().copy_from_slice(self.storage.as_slice()?));
        } else {
            after.view_mut()?.copy_from(&self.storage)?;
        }
        Ok(after)
    }

    fn compare(&self, after: &Array, role: &str) -> Result<(), Failure> {
        if after.bytes() == self.before.bytes() {
            return Ok(());
        }
        let changed: Vec<_> =
            (0..after.len()).filter(|&i| after.element_bytes(i) != self.before.element_bytes(i)).collect();
        let (count, distance, value) = (changed.len(), self.placement.distance(changed[0]), after.get(changed[0]));
        Err(Failure::StrayWrite(format!("{value} at {distance} elements from the start of {role}; {count} in all")))
    }
}
