//! A matrix with what its device has learnt about it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use polykern_core::Result;
use polykern_core::primitive::Operand;
use polykern_core::primitive::sparse::{self, Analysis, Purpose, Study};

use super::Array;
use super::rows::{Rows, compressed};
use crate::TensorRef;
use crate::plan::PlanCache;

/// An analysis as a part of an operator. Only the very same one is equal to it.
#[derive(Clone, Debug)]
pub struct Known(Arc<dyn Analysis>);

impl PartialEq for Known {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Known {}

impl Hash for Known {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Known {
    pub fn with_table(&self, table: &Operand) -> sparse::Prepared {
        sparse::Prepared { analysis: self.0.clone(), table: *table }
    }
}

/// Canonical rows, analysed for one purpose.
pub struct Prepared<'a> {
    pub rows: Rows<'a>,
    pub analysis: Option<Known>,
    pub table: Array<'static>,
    /// Its kernels hold the analysis, so in the device's own cache they would keep that alive.
    pub plans: PlanCache,
}

impl<'a> Prepared<'a> {
    /// `earlier` has the same pattern, purpose and device.
    pub fn new(rows: Rows<'a>, purpose: Purpose, earlier: Option<&Prepared<'_>>) -> Result<Self> {
        let (plans, known) = (PlanCache::default(), earlier.and_then(|earlier| earlier.analysis.as_ref()));
        if let Some(earlier) = earlier.filter(|_| known.is_none_or(|known| !known.0.depends_on_values())) {
            return Ok(Self { rows, analysis: known.cloned(), table: earlier.table.clone(), plans });
        }
        let host = rows.on_host()?;
        let arrays = host.arrays();
        let operands = [0, 1, 2].map(|slot| Operand { desc: *arrays[slot].desc(), slot, offset: 0 });
        let (matrix, slots) = (compressed(rows.shape, &operands), arrays.map(TensorRef::address));
        let study = Study { purpose, matrix, slots: &slots, earlier: known.map(|known| &*known.0) };
        // SAFETY: the arrays are in host memory, and nothing writes those of a matrix.
        let (analysis, table) = match unsafe { rows.device.driver().analyse(&study)? } {
            Some(analysed) => (Some(Known(analysed.analysis)), analysed.table),
            None => (None, Vec::new()),
        };
        Ok(Self { table: rows.device.tensor(&table, [table.len()])?.into(), rows, analysis, plans })
    }

    pub fn explain(&self) -> String {
        let plain = || format!("compressed rows, which {} uses as they are", self.rows.device);
        self.analysis.as_ref().map_or_else(plain, |known| known.0.explain())
    }

    /// The memory that it holds besides the rows.
    pub fn bytes(&self) -> usize {
        self.analysis.as_ref().map_or(0, |known| known.0.bytes()) + 8 * self.table.len()
    }
}
