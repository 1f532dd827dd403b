//! Names of devices.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, ensure, error};

/// The family that a [`Place`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlaceKind {
    /// `cpu`.
    Cpu,
    /// `cuda`, `hip`, `opencl`, or `gpu` for whichever of the first two is present.
    Gpu,
    /// Host memory that a device can copy from and to directly, such as `cuda_pinned`.
    Pinned,
    /// `xpu` or `kunlun`.
    Xpu,
    /// `ipu`.
    Ipu,
    /// `mlu` or `cambricon`.
    Mlu,
    /// Any other name.
    Custom,
}

/// Names a device, or the pinned host memory of one: `cpu`, `cpu:1`, `cuda:0`, `cuda_pinned:0`, `NAME:0`.
///
/// Parsing ignores case and surrounding space, takes a missing index as 0, and accepts Paddle's spellings (`gpu:0`,
/// `dcu`, `gpu_pinned`, `xpu:0`, `Place(gpu:0)`) and InfiniCore's vendor names (`nvidia`, `cambricon`, ..). A place
/// that parses need not be present: opening it tells.
///
/// ```
/// # use polykern_core::{Place, PlaceKind};
/// let place: Place = "NVIDIA:1".parse()?;
/// assert_eq!((place.to_string().as_str(), place.kind()), ("cuda:1", PlaceKind::Gpu));
/// # Ok::<(), polykern_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    name: Box<str>,
    index: usize,
    pinned: bool,
}

impl Place {
    /// Device `index` of the back end `name`.
    pub fn new(name: &str, index: usize) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let (name, pinned) = lower.strip_suffix("_pinned").map_or((lower.as_str(), false), |name| (name, true));
        let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        ensure!(well_formed, Place, "expected a device name such as cpu or cuda, got {lower:?}");
        let name = match name {
            "nvidia" => "cuda",
            "rocm" => "hip",
            "dcu" => "gpu",
            other => other,
        };
        Ok(Self { name: name.into(), index, pinned })
    }

    /// The name, without the index or `_pinned`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which of the back end's devices this is.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The family.
    pub fn kind(&self) -> PlaceKind {
        match self.name() {
            _ if self.pinned => PlaceKind::Pinned,
            "cpu" => PlaceKind::Cpu,
            "gpu" | "cuda" | "hip" | "opencl" => PlaceKind::Gpu,
            "xpu" | "kunlun" => PlaceKind::Xpu,
            "ipu" => PlaceKind::Ipu,
            "mlu" | "cambricon" => PlaceKind::Mlu,
            _ => PlaceKind::Custom,
        }
    }

    /// The pinned host memory of this device.
    #[must_use]
    pub fn pinned(&self) -> Self {
        Self { pinned: true, ..self.clone() }
    }

    /// The back ends that may serve this place, in order of preference.
    pub fn backend_names(&self) -> Vec<&str> {
        match self.name() {
            "gpu" => vec!["cuda", "hip"],
            "xpu" => vec!["xpu", "kunlun"],
            "mlu" => vec!["mlu", "cambricon"],
            "npu" => vec!["npu", "ascend"],
            name => vec![name],
        }
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower.strip_prefix("place(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(&lower);
        let (name, index) = bare.split_once(':').unwrap_or((bare, "0"));
        let index = index.trim().parse().map_err(|_| {
            error!(Place, "place {text:?}: expected a device number after the colon, as in cpu:0, got {index:?}")
        })?;
        Self::new(name.trim(), index).map_err(|error| error.within(format_args!("place {text:?}")))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}{}:{}", self.name, if self.pinned { "_pinned" } else { "" }, self.index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_parse_and_print_back() {
        let table = [
            ("cpu", "cpu:0", PlaceKind::Cpu),
            (" CPU:1\n", "cpu:1", PlaceKind::Cpu),
            ("Place(gpu:2)", "gpu:2", PlaceKind::Gpu),
            ("gpu_pinned", "gpu_pinned:0", PlaceKind::Pinned),
            ("nvidia:3", "cuda:3", PlaceKind::Gpu),
            ("xpu:0", "xpu:0", PlaceKind::Xpu),
            ("ipu", "ipu:0", PlaceKind::Ipu),
            ("cambricon:1", "cambricon:1", PlaceKind::Mlu),
            ("infini-cpu", "infini-cpu:0", PlaceKind::Custom),
        ];
        for (text, printed, kind) in table {
            let place: Place = text.parse().unwrap();
            assert_eq!((place.to_string().as_str(), place.kind()), (printed, kind));
            assert_eq!(printed.parse(), Ok(place));
        }
    }

    #[test]
    fn misspellings_are_refused() {
        for text in ["", ":0", "cpu:", "cpu:-1", "cpu:x", "cpu:0:1", "0", "c pu", "cpu:99999999999999999999999"] {
            assert_eq!(text.parse::<Place>().unwrap_err().kind(), crate::ErrorKind::Place, "{text:?}");
        }
    }
}
