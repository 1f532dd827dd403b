//! Scatter. Indices collide often, and updates apply in a fixed order, so even float sums are exact.

use fastrand::Rng;
use polykern::{DType, ops::Scatter};

use super::gather::Picks;
use super::option;
use crate::Case;
use crate::layout::Layout;
use crate::problem::Problem;

fn scatter(picks: Picks, add: bool) -> Case {
    Case::new(format!("scatter/{}{}", picks.name(), option(add, "add")), move |data| {
        let axis = picks.axis as isize;
        let scatter = if picks.whole_slices { Scatter::slices(axis) } else { Scatter::elements(axis) };
        let mut values =
            |shape: &[usize]| if add { data.ordinary(picks.dtype, shape) } else { data.bits(picks.dtype, shape) };
        let target = values(&picks.shape).laid(picks.layouts[0]);
        let updates = values(&picks.picked_shape()).laid(picks.layouts[2]);
        let scatter = if add { scatter.accumulate() } else { scatter };
        Ok(picks.expect(Problem::new(scatter, [target], [picks.indices(data), updates])))
    })
}

pub fn cases() -> Vec<Case> {
    let mut all = Picks::all();
    for repeated in [Layout::RepeatedRows, Layout::RepeatedColumns] {
        let layouts = [Layout::Contiguous, Layout::Contiguous, repeated];
        all.push(Picks { layouts, ..Picks::slices(DType::F32, &[9, 21], 0, &[23]) });
    }
    let adding = all.iter().filter(|picks| picks.dtype != DType::Bool).map(|picks| scatter(picks.clone(), true));
    all.iter().map(|picks| scatter(picks.clone(), false)).chain(adding).collect()
}

pub fn random(rng: &mut Rng) -> Case {
    let picks = Picks::random(rng);
    let add = picks.dtype != DType::Bool && rng.bool();
    scatter(picks, add)
}
