//! The back ends that this process knows, and the devices opened on them.

use std::sync::{Arc, LazyLock, Mutex};

use polykern_core::backend::Backend;
use polykern_core::{ErrorKind, Place, Result, ensure, error};
use polykern_cpu::CpuBackend;
use polykern_reference::ReferenceBackend;

use super::{Device, lock};

static BACKENDS: LazyLock<Mutex<Vec<Arc<dyn Backend>>>> = LazyLock::new(|| {
    let (cpu, reference): (Arc<dyn Backend>, Arc<dyn Backend>) = (Arc::new(CpuBackend), Arc::new(ReferenceBackend));
    Mutex::new([cpu].into_iter().chain(polykern_gpu::backends()).chain([reference]).collect())
});

/// A place always gives the same device, so that tensors made by different parts of a program can meet.
static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// A registered back end, and what it found.
#[derive(Clone, Debug)]
pub struct BackendStatus {
    /// The name that its places start with.
    pub name: String,
    /// How many devices it has, or why it cannot work.
    pub devices: Result<usize>,
}

/// Every registered back end.
pub fn backends() -> Vec<BackendStatus> {
    let backends = lock(&BACKENDS).clone();
    backends.iter().map(|b| BackendStatus { name: b.name().to_owned(), devices: b.device_count() }).collect()
}

/// How many devices answer to `name`, such as `cpu` or `gpu`. It is 0 if no back end has that name, or
/// if its driver is missing; [`backends`] says why.
pub fn device_count(name: &str) -> Result<usize> {
    match find(&name.parse()?).map_or(Ok(0), |backend| backend.device_count()) {
        Err(absent) if absent.kind() == ErrorKind::Place => Ok(0),
        count => count,
    }
}

/// Adds a back end, written against the `polykern-core` crate. Its devices become ordinary places.
pub fn register_backend(backend: Arc<dyn Backend>) -> Result<()> {
    let name = backend.name();
    let place = Place::new(name, 0)?;
    ensure!(place.name() == name, Place, "a back end cannot be called {name:?}, which is read as {place}");
    let mut backends = lock(&BACKENDS);
    ensure!(backends.iter().all(|other| other.name() != name), Place, "a back end called {name} is already registered");
    backends.push(backend);
    Ok(())
}

fn find(place: &Place) -> Option<Arc<dyn Backend>> {
    let all = lock(&BACKENDS).clone();
    let named = place.backend_names().into_iter().filter_map(|name| all.iter().find(|backend| backend.name() == name));
    // Of several, the first that has devices; if none has, the first, whose error will say why.
    named.min_by_key(|backend| !backend.device_count().is_ok_and(|count| count > 0)).cloned()
}

/// The first device that a back end recommends and that opens.
pub(super) fn preferred() -> Option<Device> {
    let backends = lock(&BACKENDS).clone();
    backends.iter().find_map(|backend| open(&Place::new(backend.name(), backend.preferred_device()?).ok()?).ok())
}

pub(super) fn open(place: &Place) -> Result<Device> {
    let backend = find(place).ok_or_else(|| {
        let known: Vec<_> = lock(&BACKENDS).iter().map(|backend| backend.name().to_owned()).collect();
        error!(
            Place,
            "cannot open {place}: looked for a back end called {}, and this build has {}; choose one of those, or add \
             the back end with `register_backend`",
            place.backend_names().join(" or "),
            known.join(", ")
        )
    })?;
    let count = backend.device_count().map_err(|error| error.within(format_args!("cannot open {place}")))?;
    let name = backend.name();
    let hint = if name == "cpu" { "; POLYKERN_CPU_DEVICES splits the CPU into more" } else { "" };
    ensure!(place.index() < count, Place, "cannot open {place}: the number of {name} devices is {count}{hint}");

    let place = Place::new(name, place.index())?;
    let mut open = lock(&OPEN);
    if let Some(device) = open.iter().find(|device| *device.place() == place) {
        return Ok(device.clone());
    }
    let device = Device::new(backend.open(place.index())?, place)?;
    open.push(device.clone());
    Ok(device)
}
