//! The CPU back end: finding CPU devices, and handing each primitive to the dense or the sparse kernels.

use std::sync::Arc;

use polykern_core::backend::{Address, Backend, Ceilings, DeviceInfo, Driver, Memory, Planned, Queue};
use polykern_core::host::HostQueue;
use polykern_core::primitive::Primitive;
use polykern_core::primitive::sparse::{Analysed, Study};
use polykern_core::{DType, Result, ensure, env};
use polykern_cpu_dense::{self as dense, Cpu, memory, part_of};
use polykern_cpu_sparse as sparse;
use polykern_pool::Pool;
pub use polykern_simd::Isa;

/// The most threads, and the most devices, that can be asked for.
const MAX_COUNT: usize = 1024;

/// How a CPU device is set up. What is left `None` comes from the environment, or else from the machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuOptions {
    /// The number of threads, the caller's included: 1 to 1024.
    pub threads: Option<usize>,
    /// The highest instruction set to use.
    pub isa: Option<Isa>,
}

/// The `cpu` devices: one, unless `POLYKERN_CPU_DEVICES` splits the cores among several.
pub struct CpuBackend;

/// The part of the machine that one device has.
struct Share {
    threads: usize,
    cores: Option<Vec<usize>>,
}

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        "cpu"
    }

    fn device_count(&self) -> Result<usize> {
        Ok(shares()?.len())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Driver>> {
        let share = shares()?.into_iter().nth(index);
        let share = share.ok_or_else(|| polykern_core::error!(Place, "there is no cpu:{index}"))?;
        Ok(Arc::new(CpuDriver::on(&share, None)?))
    }
}

fn parse_count(text: &str) -> Option<usize> {
    text.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count))
}

/// The threads of all devices together. The default respects the affinity mask and the cgroup quota.
fn total_threads() -> Result<usize> {
    let asked = env::read("POLYKERN_THREADS", &format!("a number from 1 to {MAX_COUNT}"), parse_count)?;
    Ok(asked.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)))
}

fn shares() -> Result<Vec<Share>> {
    let equal_parts = |count: usize| -> Vec<Option<Vec<usize>>> {
        let cores = polykern_pool::allowed_cores().filter(|cores| count > 1 && cores.len() >= count);
        (0..count).map(|part| cores.as_ref().map(|cores| cores[part_of(cores.len(), count, part)].to_vec())).collect()
    };
    let groups = env::read("POLYKERN_CPU_DEVICES", &format!("numa, or a number from 1 to {MAX_COUNT}"), |text| {
        if text != "numa" {
            return parse_count(text).map(equal_parts);
        }
        Some(polykern_pool::numa_nodes().map_or(vec![None], |nodes| nodes.into_iter().map(Some).collect()))
    })?;
    let (groups, threads) = (groups.unwrap_or(vec![None]), total_threads()?);
    let count = groups.len();
    let share = |(part, cores)| Share { threads: part_of(threads, count, part).len().max(1), cores };
    Ok(groups.into_iter().enumerate().map(share).collect())
}

/// One CPU device.
pub struct CpuDriver {
    cpu: Arc<Cpu>,
}

impl CpuDriver {
    /// A device with threads of its own.
    pub fn new(options: CpuOptions) -> Result<Self> {
        let threads = options.threads.map_or_else(total_threads, Ok)?;
        ensure!((1..=MAX_COUNT).contains(&threads), Argument, "expected 1 to {MAX_COUNT} threads, got {threads}");
        Self::on(&Share { threads, cores: None }, options.isa)
    }

    fn on(share: &Share, cap: Option<Isa>) -> Result<Self> {
        let named = |text: &str| Isa::ALL.into_iter().find(|isa| isa.name() == text);
        let cap = if cap.is_some() { cap } else { env::read("POLYKERN_ISA", "scalar, neon, avx2 or avx512", named)? };
        let allowed = Isa::available().into_iter().filter(|&isa| cap.is_none_or(|cap| isa <= cap));
        let isa = allowed.max().unwrap_or(Isa::Scalar);
        Ok(Self { cpu: Arc::new(Cpu { isa, pool: Pool::new(share.threads, share.cores.as_deref()) }) })
    }
}

/// The value of the line that starts with `key` in one of Linux's descriptions of the machine.
fn system_fact(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    Some(text.lines().find(|line| line.starts_with(key))?.split_once(':')?.1.trim().to_owned())
}

// SAFETY: memory comes from the host's allocator, and kernels keep to their operands.
unsafe impl Driver for CpuDriver {
    fn describe(&self) -> DeviceInfo {
        let isa = self.cpu.isa;
        let kibibytes =
            system_fact("/proc/meminfo", "MemTotal").and_then(|text| text.strip_suffix(" kB")?.parse().ok());
        DeviceInfo {
            name: system_fact("/proc/cpuinfo", "model name").unwrap_or(format!("{} processor", std::env::consts::ARCH)),
            memory: kibibytes.map(|count: u64| count * 1024),
            compute_units: self.cpu.pool.threads(),
            instruction_set: format!("{isa}{}", if isa.has_bf16_pairs() { " with bf16" } else { "" }),
            host_memory: true,
        }
    }

    fn allocate(&self, bytes: usize, _: Memory) -> Result<Address> {
        memory::allocate(bytes)
    }

    unsafe fn free(&self, address: Address, bytes: usize, _: Memory) {
        // SAFETY: the caller's contract.
        unsafe { memory::free(address, bytes) }
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(HostQueue))
    }

    fn packed_len(&self, dtype: DType, k: usize, n: usize) -> Option<usize> {
        Some(dense::packed_len(&self.cpu, dtype, k, n))
    }

    fn plan(&self, primitive: &Primitive) -> Result<Planned> {
        let kernel = dense::plan(&self.cpu, primitive).or_else(|| sparse::plan(&self.cpu, primitive));
        Ok(kernel.map_or_else(|| Planned::Declined("it has no such kernel".into()), Planned::Kernel))
    }

    unsafe fn analyse(&self, study: &Study<'_>) -> Result<Option<Analysed>> {
        // SAFETY: the caller's contract.
        let analysis = unsafe { sparse::analyse(&self.cpu, study)? };
        Ok(analysis.map(|analysis| Analysed { analysis, table: Vec::new() }))
    }

    fn ceilings(&self) -> Result<Ceilings> {
        dense::ceilings(&self.cpu)
    }
}
