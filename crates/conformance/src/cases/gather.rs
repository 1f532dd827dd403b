//! Gather, from strided and from packed tensors.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{ErrorKind, Operator, Stream, TensorRef, ops::Gather};

use super::{FLOATS, INTEGERS, RANK_12, SIZES, around, option, pick, random_shape};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::problem::Problem;

/// What a gather and the scatter that reverses it have in common.
#[derive(Clone)]
pub struct Picks {
    pub dtype: DType,
    /// Of the indexed tensor.
    pub shape: Vec<usize>,
    pub axis: usize,
    pub whole_slices: bool,
    pub index_type: DType,
    pub index_shape: Vec<usize>,
    /// Of the indexed tensor, of the indices, and of what is picked.
    pub layouts: [Layout; 3],
    /// A value out of range for the last index, so that all the others come before it.
    pub bad_index: Option<i64>,
}

impl Picks {
    pub fn slices(dtype: DType, shape: &[usize], axis: usize, index_shape: &[usize]) -> Self {
        let (shape, index_shape, layouts) = (shape.to_vec(), index_shape.to_vec(), [Contiguous; 3]);
        Self { dtype, shape, axis, whole_slices: true, index_type: I64, index_shape, layouts, bad_index: None }
    }

    pub fn elements(dtype: DType, shape: &[usize], axis: usize, count: usize) -> Self {
        let mut picks = Self { whole_slices: false, ..Self::slices(dtype, shape, axis, shape) };
        picks.index_shape[axis] = count;
        picks
    }

    pub fn name(&self) -> String {
        let (how, [indexed, indices, picked]) = (if self.whole_slices { "slices" } else { "elements" }, self.layouts);
        let parts = [
            format!("{}/{how}/{}/axis-{}", self.dtype, shape_name(&self.shape), self.axis),
            format!("/by-{}-{}", self.index_type, shape_name(&self.index_shape)),
            option(self.layouts != [Contiguous; 3], format_args!("{indexed}-{indices}-{picked}")),
            option(self.bad_index.is_some(), format_args!("bad-index-{}", self.bad_index.unwrap_or(0))),
        ];
        parts.concat()
    }

    pub fn picked_shape(&self) -> Vec<usize> {
        let inserted = if self.whole_slices { &self.index_shape[..] } else { &self.index_shape[self.axis..=self.axis] };
        [&self.shape[..self.axis], inserted, &self.shape[self.axis + 1..]].concat()
    }

    pub fn indices(&self, data: &mut Data) -> Array {
        let limit = if self.index_type.size() == 1 { self.shape[self.axis].min(128) } else { self.shape[self.axis] };
        let mut indices = data.indices(self.index_type, &self.index_shape, limit);
        if let Some(bad) = self.bad_index {
            indices.set(indices.len() - 1, bad);
        }
        indices.laid(self.layouts[1])
    }

    pub fn expect(&self, problem: Problem) -> Problem {
        if self.bad_index.is_some() { problem.failing(ErrorKind::Index) } else { problem.same_bits() }
    }

    /// Types, axes, sizes, layouts and bad indices.
    pub fn all() -> Vec<Self> {
        let both = |dtype, shape: &[usize], axis| {
            [Self::slices(dtype, shape, axis, &[23]), Self::elements(dtype, shape, axis, 23)]
        };
        let mut all = Vec::new();
        for dtype in DType::ALL {
            all.extend((0..3).flat_map(|axis| both(dtype, &[5, 9, 21], axis)));
        }
        for dtype in SIZES {
            all.extend(around(&[2, 16, 64]).map(|width| Self::slices(dtype, &[9, width], 0, &[2, 3])));
        }
        for index_type in INTEGERS {
            all.extend(both(F32, &[300, 5], 0).map(|picks| Self { index_type, ..picks }));
            // The last becomes a good index if it is cut to 32 bits.
            for bad in [9, -1, (1 << 32) + 1].into_iter().take(if index_type.size() == 8 { 3 } else { 2 }) {
                all.extend(both(F32, &[9, 5], 0).map(|picks| Self { index_type, bad_index: Some(bad), ..picks }));
            }
        }
        for layout in Layout::WRITABLE {
            for layouts in
                [[layout, Contiguous, Contiguous], [Contiguous, layout, Contiguous], [Contiguous, Contiguous, layout]]
            {
                all.extend((0..2).flat_map(|axis| both(F32, &[9, 21], axis)).map(|picks| Self { layouts, ..picks }));
            }
        }
        let large = [Self::slices(F32, &[300, 577], 0, &[600]), Self::elements(F32, &[500, 577], 0, 500)];
        all.extend(large.clone().map(|picks| Self { bad_index: Some(500), ..picks }));
        all.extend(large);
        all.extend([
            Self::elements(F32, &[500, 577], 1, 570),
            Self::slices(F32, &[1000], 0, &[300_000]),
            Self::slices(F32, &[9], 0, &[]),
            Self::slices(F32, &[9, 21], 1, &[]),
            Self::slices(F32, &[9, 21], 0, &[0]),
            Self::slices(F32, &[9, 0], 0, &[4]),
            Self { index_shape: vec![1, 7], ..Self::elements(F32, &[9, 21], 1, 7) },
            Self { layouts: [Shuffled(1), Shuffled(2), Shuffled(3)], ..Self::elements(F32, RANK_12, 5, 3) },
        ]);
        all
    }

    pub fn random(rng: &mut Rng) -> Self {
        let (dtype, shape) = (pick(rng, &DType::ALL), random_shape(rng, 1));
        let axis = rng.usize(..shape.len());
        let picks = if rng.bool() {
            Self::slices(dtype, &shape, axis, &Vec::from_iter((0..rng.usize(..3)).map(|_| rng.usize(1..5))))
        } else {
            Self::elements(dtype, &shape, axis, rng.usize(1..20))
        };
        let layouts = [Layout::random_output(rng), Layout::random_input(rng), Layout::random_output(rng)];
        Self { index_type: pick(rng, &INTEGERS), layouts, ..picks }
    }

    fn operands(&self, data: &mut Data) -> ([Array; 1], [Array; 2]) {
        let output = Array::blank(self.dtype, &self.picked_shape()).laid(self.layouts[2]);
        ([output], [data.bits(self.dtype, &self.shape).laid(self.layouts[0]), self.indices(data)])
    }
}

fn gather(picks: Picks) -> Case {
    Case::new(format!("gather/{}", picks.name()), move |data| {
        let (axis, (outputs, inputs)) = (picks.axis as isize, picks.operands(data));
        let gather = if picks.whole_slices { Gather::slices(axis) } else { Gather::elements(axis) };
        Ok(picks.expect(Problem::new(gather, outputs, inputs)))
    })
}

/// Takes columns of a packed matrix or, along axis 0, rows of a table whose transpose is packed: a tied embedding.
fn gather_packed(picks: Picks) -> Case {
    Case::new(format!("gather/{}/packed", picks.name()), move |data| {
        let (axis, (outputs, inputs)) = (picks.axis as isize, picks.operands(data));
        let call = move |stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let packed = stream.device().pack(&if axis == 0 { inputs[0].t() } else { inputs[0].view() })?;
            let source = if axis == 0 { packed.t() } else { packed.view() };
            Gather::slices(axis).run(stream, outputs, &[&source, inputs[1]])
        };
        Ok(picks.expect(Problem::calling(call, outputs, inputs)))
    })
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::from_iter(Picks::all().into_iter().map(gather));
    for layout in [RepeatedRows, RepeatedColumns] {
        let layouts = [layout, Contiguous, Contiguous];
        cases.push(gather(Picks { layouts, ..Picks::slices(F32, &[9, 21], 0, &[23]) }));
    }
    for dtype in FLOATS {
        for axis in [0, 1] {
            let picks = |index_shape: &[usize]| Picks::slices(dtype, &[131, 67], axis, index_shape);
            let variants = [
                picks(&[]),
                picks(&[200]),
                Picks { index_type: U32, ..picks(&[2, 5]) },
                Picks { layouts: [Contiguous, Transposed, Padded], ..picks(&[2, 5]) },
                Picks { layouts: [Contiguous, Reversed, Strided], ..picks(&[9]) },
                // This one is inside the padding of a packed layout.
                Picks { bad_index: Some([131, 67][axis]), ..picks(&[9]) },
            ];
            cases.extend(variants.map(gather_packed));
        }
        cases.push(gather_packed(Picks::slices(dtype, &[300, 576], 0, &[512])));
    }
    cases
}

pub fn random(rng: &mut Rng) -> Case {
    gather(Picks::random(rng))
}
