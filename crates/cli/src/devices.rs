//! `polykern devices`.

use std::fmt;

use anyhow::Result;
use polykern::{BackendStatus, Device, Error, ErrorKind, Place};
use serde::Serialize;

use crate::report::{DeviceSummary, Report};

#[derive(Serialize)]
pub struct Listing {
    backends: Vec<Backend>,
    /// The place that commands use unless told otherwise.
    default: String,
}

#[derive(Serialize)]
struct Backend {
    name: String,
    devices: Vec<DeviceSummary>,
    /// What was looked for, if the machine does not have this back end.
    absent: Option<String>,
    /// Why the back end, or one of its devices, cannot be used although it is there.
    problems: Vec<String>,
}

pub fn run() -> Result<Listing> {
    let backends = polykern::backends().into_iter().map(survey).collect::<Result<_>>()?;
    Ok(Listing { backends, default: Device::best()?.to_string() })
}

fn survey(BackendStatus { name, devices: count }: BackendStatus) -> Result<Backend> {
    let open = |index| {
        let place = Place::new(&name, index)?;
        Device::at(&place).map_err(|error| error.within(place))
    };
    let absent = count.as_ref().err().filter(|error| error.kind() == ErrorKind::Place).map(Error::to_string);
    let opened: Vec<Result<Device, Error>> = match count {
        Ok(count) => (0..count).map(open).collect(),
        Err(_) if absent.is_some() => Vec::new(),
        Err(error) => vec![Err(error)],
    };
    let mut backend = Backend { name, devices: Vec::new(), absent, problems: Vec::new() };
    for device in opened {
        match device {
            Ok(device) => backend.devices.push((&device).into()),
            // A missing driver is a fact about the machine, but this is a mistake to be put right.
            Err(error) if error.kind() == ErrorKind::Environment => return Err(error.into()),
            Err(error) => backend.problems.push(error.to_string()),
        }
    }
    Ok(backend)
}

impl Report for Listing {}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Backend { name, devices, absent, problems } in &self.backends {
            devices.iter().try_for_each(|device| writeln!(f, "{device}"))?;
            problems.iter().try_for_each(|problem| writeln!(f, "{name}  unusable: {problem}"))?;
            if let Some(looked_for) = absent {
                writeln!(f, "{name}  absent: {looked_for}")?;
            } else if devices.is_empty() && problems.is_empty() {
                writeln!(f, "{name}  no devices")?;
            }
        }
        writeln!(f, "default: {}", self.default)
    }
}
