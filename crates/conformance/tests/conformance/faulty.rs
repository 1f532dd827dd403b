//! Devices that compute with the reference's kernels, and then go wrong in a chosen way.

use std::sync::{Arc, Once};

use polykern::{Device, ErrorKind, Result};
use polykern_core::backend::{Address, Backend, DeviceInfo, Driver, Kernel, Memory, Planned, Queue};
use polykern_core::primitive::{Operand, Primitive};
use polykern_core::{Scalar, host};
use polykern_reference::ReferenceBackend;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing, except that it does not let the host at its memory.
    OwnMemory,
    /// The output's first element is off by a part in 5000.
    SlightlyOff,
    DoesNothing,
    /// It clears the element that follows the output's first in memory.
    WritesNext,
    /// It clears the element that comes before the output in memory.
    WritesBefore,
    /// It clears the input's first element.
    WritesInput,
    /// It adds zero times the element before the input to the output.
    ReadsBefore,
    /// It reports no errors.
    Silent,
    /// It clears the output's first element before it reports an error.
    ReportsLate,
    Panics,
}

use Fault::*;

const FAULTS: [Fault; 10] = [
    OwnMemory,
    SlightlyOff,
    DoesNothing,
    WritesNext,
    WritesBefore,
    WritesInput,
    ReadsBefore,
    Silent,
    ReportsLate,
    Panics,
];

impl Fault {
    pub fn device(self) -> Device {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| polykern::register_backend(Arc::new(FaultyBackend)).unwrap());
        Device::open(&format!("faulty:{}", self as usize)).unwrap()
    }
}

struct FaultyBackend;

impl Backend for FaultyBackend {
    fn name(&self) -> &str {
        "faulty"
    }

    fn device_count(&self) -> Result<usize> {
        Ok(FAULTS.len())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Driver>> {
        Ok(Arc::new(FAULTS[index]))
    }
}

// SAFETY: it is the reference, except that kernels reach one element past their operands. These devices are only given
// to cases, which surround each operand with memory of their own.
unsafe impl Driver for Fault {
    fn describe(&self) -> DeviceInfo {
        DeviceInfo { host_memory: *self != OwnMemory, ..ReferenceBackend.describe() }
    }

    fn allocate(&self, bytes: usize, memory: Memory) -> Result<Address> {
        ReferenceBackend.allocate(bytes, memory)
    }

    unsafe fn free(&self, address: Address, bytes: usize, memory: Memory) {
        // SAFETY: the caller's contract.
        unsafe { ReferenceBackend.free(address, bytes, memory) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        ReferenceBackend.queue()
    }

    fn plan(&self, primitive: &Primitive) -> Result<Planned> {
        let Planned::Kernel(right) = ReferenceBackend.plan(primitive)? else { panic!("the reference declined") };
        let (output, input) = (*primitive.outputs()[0], primitive.inputs().first().map(|&&input| input));
        Ok(Planned::Kernel(Box::new(FaultyKernel { fault: *self, right, output, input: input.unwrap_or(output) })))
    }
}

struct FaultyKernel {
    fault: Fault,
    right: Box<dyn Kernel>,
    output: Operand,
    input: Operand,
}

impl Kernel for FaultyKernel {
    fn explain(&self) -> String {
        format!("{:?}", self.fault)
    }

    unsafe fn launch(&self, queue: &dyn Queue, slots: &[Address]) -> Result<()> {
        let at =
            |operand: &Operand, step: isize| operand.address(slots).offset(step * operand.dtype().size() as isize).0;
        // SAFETY: the element is the operand's first or next to it; see the driver.
        let read = |operand: &Operand, step| unsafe { host::read(operand.dtype(), at(operand, step)) }.to::<f64>();
        // SAFETY: as above.
        let write = |operand: &Operand, step, x: f64| unsafe {
            host::write(operand.dtype(), at(operand, step), Scalar::from(x))
        };
        let (output, input) = (&self.output, &self.input);

        if self.fault == DoesNothing {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        let outcome = unsafe { self.right.launch(queue, slots) };
        match self.fault {
            SlightlyOff => write(output, 0, read(output, 0) * 1.0002),
            WritesNext => write(output, 1, 0.0),
            WritesBefore => write(output, output.span().start - 1, 0.0),
            WritesInput => write(input, 0, 0.0),
            ReadsBefore => write(output, 0, read(output, 0) + 0.0 * read(input, input.span().start - 1)),
            Silent => return Ok(()),
            ReportsLate if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Index) => {
                write(output, 0, 0.0)
            }
            Panics => panic!("a fault on purpose"),
            _ => {}
        }
        outcome
    }
}
