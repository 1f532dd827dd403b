//! The recent plans of one device, for calls that bring none.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use polykern_core::{Desc, Result};
use rustc_hash::FxHasher;

use super::Compiled;
use crate::operator::Lower;

use crate::{Device, TensorRef};

/// Many small sets, so that threads seldom want the same lock and a look-up reads few entries.
const SET_BITS: u32 = 6;
const ENTRIES_PER_SET: usize = 8;

pub struct PlanCache([Mutex<Vec<Entry>>; 1 << SET_BITS]);

struct Entry {
    hash: u64,
    operator: Box<dyn Any + Send + Sync>,
    /// Whether the outputs were inferred rather than given.
    inferred: bool,
    plan: Arc<Compiled>,
}

impl Default for PlanCache {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl PlanCache {
    /// The plan that these tensors fit. Without `outputs`, they are inferred.
    #[inline]
    pub fn get<O: Lower>(
        &self,
        operator: &O,
        device: &Device,
        outputs: Option<&[&mut TensorRef]>,
        inputs: &[&TensorRef],
    ) -> Result<Arc<Compiled>> {
        let mut hasher = FxHasher::default();
        (TypeId::of::<O>(), operator, outputs.is_none()).hash(&mut hasher);
        outputs.into_iter().flatten().for_each(|output| output.desc().hash(&mut hasher));
        inputs.iter().for_each(|input| input.desc().hash(&mut hasher));
        let hash = hasher.finish();
        let set = &self.0[hash as usize % (1 << SET_BITS)];

        let matches = |entry: &&Entry| {
            entry.hash == hash
                && entry.inferred == outputs.is_none()
                && entry.operator.downcast_ref() == Some(operator)
                && entry.plan.fits(outputs, inputs)
        };
        // Planning again is about as quick as waiting, and cannot hang on a lock that a `fork` left held.
        if let Some(plan) = set.try_lock().ok().and_then(|set| Some(set.iter().find(matches)?.plan.clone())) {
            return Ok(plan);
        }

        let outputs: Option<Vec<&Desc>> = outputs.map(|outputs| outputs.iter().map(|output| output.desc()).collect());
        let inputs: Vec<&Desc> = inputs.iter().map(|input| input.desc()).collect();
        let plan = Arc::new(Compiled::new(operator, device, outputs.as_deref(), &inputs)?);
        if let Ok(mut set) = set.try_lock() {
            set.retain(|entry| entry.hash != hash);
            set.truncate(ENTRIES_PER_SET - 1);
            set.insert(
                0,
                Entry { hash, operator: Box::new(operator.clone()), inferred: outputs.is_none(), plan: plan.clone() },
            );
        }
        Ok(plan)
    }
}
