//! Storing rows in key-value caches.

use polykern::DType::{self, *};
use polykern::{ErrorKind, KvCache, Result, Stream, TensorRef, ops::CacheWrite};

use super::{FLOATS, INTEGERS, option, types_name};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::data::Data;
use crate::layout::Layout::{self, *};
use crate::problem::Problem;

/// `[batch, tokens, heads, d]` in memory, as a projection leaves it.
const TOKEN_MAJOR: Layout = Order(&[0, 2, 1, 3]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Packed,
    Plain(Layout),
    /// With pages of this size.
    Paged(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Positions {
    /// One after another, from this one on.
    From(usize),
    /// Anywhere, and so sometimes the same.
    Scattered,
    /// The last is this, which is out of range.
    Bad(i64),
    /// The last one's entry in the page table is out of range.
    BadPage,
}

#[derive(Clone, Copy)]
struct Spec {
    /// Of the rows and of the cache.
    types: [DType; 2],
    form: Form,
    /// Of the rows: `[batch, heads, tokens, d]`.
    shape: [usize; 4],
    /// A multiple of every page size.
    capacity: usize,
    row_layout: Layout,
    positions: Positions,
    index_type: DType,
}

impl Spec {
    fn new(dtype: DType, form: Form, shape: [usize; 4]) -> Self {
        let positions = Positions::Scattered;
        Self { types: [dtype; 2], form, shape, capacity: 80, row_layout: Contiguous, positions, index_type: I32 }
    }

    fn case(self) -> Case {
        let form = match self.form {
            Form::Packed => "packed".into(),
            Form::Plain(layout) => layout.to_string(),
            Form::Paged(size) => format!("paged-{size}"),
        };
        let positions = match self.positions {
            Positions::From(first) => format!("from-{first}"),
            Positions::Scattered => "scattered".into(),
            Positions::Bad(position) => format!("bad-position-{position}"),
            Positions::BadPage => "bad-page".into(),
        };
        let name = [
            format!("cache-write/{}/{form}/{}/{positions}", types_name(&self.types), shape_name(&self.shape)),
            option(self.row_layout != Contiguous, format_args!("rows-{}", self.row_layout)),
            option(self.index_type != I32, format_args!("at-{}", self.index_type)),
        ];
        Case::new(name.concat(), move |data| {
            let bad = matches!(self.positions, Positions::Bad(_) | Positions::BadPage);
            Ok(if bad { self.problem(data).failing(ErrorKind::Index) } else { self.problem(data) })
        })
    }

    fn problem(self, data: &mut Data) -> Problem {
        let [batch, heads, tokens, d] = self.shape;
        let rows = data.ordinary(self.types[0], &self.shape).laid(self.row_layout);
        let positions = Array::from_fn(self.index_type, &[batch, tokens], |i| match self.positions {
            Positions::From(first) => (first + i % tokens) as i64,
            Positions::Bad(position) if i + 1 == batch * tokens => position,
            _ => data.rng.i64(0..self.capacity as i64),
        });
        let mut cache = |pages, size| data.ordinary(self.types[1], &[pages, heads, size, d]);

        match self.form {
            Form::Plain(layout) => {
                Problem::new(CacheWrite::new(), [cache(batch, self.capacity).laid(layout)], [rows, positions])
            }
            Form::Packed => {
                Problem::calling(write_packed, [(); 2].map(|()| cache(batch, self.capacity)), [rows, positions])
            }
            Form::Paged(size) => {
                let per_sequence = self.capacity / size;
                let (pool, pages) = (cache(batch * per_sequence, size), data.permutation(batch * per_sequence));
                let entry = |token| {
                    token / tokens * per_sequence + positions.get(token).to::<u64>() as usize % self.capacity / size
                };
                // Entries that no position reaches may hold anything.
                let mut table = Array::poison(self.index_type, &[batch, per_sequence]);
                (0..positions.len()).map(entry).for_each(|entry| table.set(entry, pages[entry] as u64));
                if self.positions == Positions::BadPage {
                    table.set(entry(positions.len() - 1), pages.len() as u64);
                }
                Problem::new(CacheWrite::new().paged(), [pool], [rows, positions, table])
            }
        }
    }
}

/// Loads a [`KvCache`] from the outputs, writes the rows as both keys and values, and reads it back even on failure.
fn write_packed(stream: &Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]) -> Result<()> {
    let shape = std::array::from_fn(|axis| outputs[0].shape()[axis]);
    let mut cache = KvCache::new(stream.device(), outputs[0].dtype(), shape)?;
    cache.parts_mut().into_iter().zip(&*outputs).try_for_each(|(part, saved)| stream.copy(part, saved))?;
    let written = cache.write(stream, inputs[0], inputs[0], inputs[1]);
    stream.copy(outputs[0], cache.keys())?;
    stream.copy(outputs[1], cache.values())?;
    written
}

pub fn cases() -> Vec<Case> {
    let mut specs = Vec::new();
    for form in [Form::Packed, Form::Plain(Contiguous), Form::Plain(TOKEN_MAJOR), Form::Paged(5), Form::Paged(16)] {
        for dtype in FLOATS {
            specs.extend([1, 7, 40, 64, 65, 128].map(|d| Spec::new(dtype, form, [2, 2, 33, d])));
            for (first, tokens) in [(0, 0), (0, 1), (79, 1), (0, 80), (15, 35)] {
                specs.push(Spec { positions: Positions::From(first), ..Spec::new(dtype, form, [2, 3, tokens, 40]) });
            }
        }
        let usual = Spec::new(F32, form, [2, 3, 9, 21]);
        specs.extend([[F32, BF16], [F32, F16], [BF16, F32], [F16, BF16]].map(|types| Spec { types, ..usual }));
        specs.extend(Layout::READABLE.into_iter().chain([TOKEN_MAJOR]).map(|row_layout| Spec { row_layout, ..usual }));
        specs.extend(INTEGERS.map(|index_type| Spec { index_type, ..usual }));
        specs.extend([80, -1].map(|position| Spec { positions: Positions::Bad(position), ..usual }));
        // Threads that share the work must still let the last of two rows win.
        let large = Spec { types: [F32, BF16], capacity: 560, ..Spec::new(F32, form, [1, 4, 515, 128]) };
        specs.extend([large, Spec { positions: Positions::From(3), ..large }]);
    }
    specs.extend(Layout::WRITABLE.map(|layout| Spec::new(BF16, Form::Plain(layout), [2, 3, 9, 21])));
    specs.push(Spec::new(F32, Form::Paged(1), [2, 3, 9, 21]));
    specs.push(Spec { positions: Positions::BadPage, ..Spec::new(F32, Form::Paged(5), [2, 3, 9, 21]) });
    specs.into_iter().map(Spec::case).collect()
}
