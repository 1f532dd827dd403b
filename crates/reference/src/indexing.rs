//! Gather and scatter.

use polykern_core::Result;
use polykern_core::expr::Binary;
use polykern_core::primitive::{Gather, Scatter};

use crate::array::{Launch, indices};
use crate::formula::binary;

pub fn gather(gather: &Gather, launch: &Launch) -> Result<()> {
    let [output, source, picks] = [&gather.output, &gather.source, &gather.indices].map(|o| launch.array(o));
    picks.check_indices(source.shape()[gather.axis], "an index")?;
    for index in indices(picks.shape()) {
        let mut picked = index;
        picked[gather.axis] = picks.get(&index).to::<u64>() as usize;
        output.copy(&index, &source, &picked);
    }
    Ok(())
}

pub fn scatter(scatter: &Scatter, launch: &Launch) -> Result<()> {
    let [target, updates, picks] = [&scatter.target, &scatter.updates, &scatter.indices].map(|o| launch.array(o));
    picks.check_indices(target.shape()[scatter.axis], "an index")?;
    for index in indices(picks.shape()) {
        let mut picked = index;
        picked[scatter.axis] = picks.get(&index).to::<u64>() as usize;
        if scatter.add {
            target.set(&picked, binary(Binary::Add, target.get(&picked), updates.get(&index)));
        } else {
            target.copy(&picked, &updates, &index);
        }
    }
    Ok(())
}
