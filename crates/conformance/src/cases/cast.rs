//! Conversions between every two types.

use polykern::DType::{self, *};
use polykern::{Scalar, ops::Cast};

use crate::Case;
use crate::array::Array;
use crate::data::edge_values;
use crate::layout::Layout;
use crate::problem::Problem;

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for from in DType::ALL {
        for to in DType::ALL {
            cases.push(Case::new(format!("cast/{from}/{to}"), move |data| {
                let parts = [edge_values(from), data.bits(from, &[300]), data.between(from, &[300], -300.0, 300.0)];
                let values: Vec<Scalar> = parts.iter().flat_map(|part| (0..part.len()).map(|i| part.get(i))).collect();
                Problem::inferring(Cast(to), [Array::vector(from, &values)])
            }));
        }
    }
    for (from, to) in [(F32, BF16), (F32, F16), (BF16, F32), (F16, F32), (F64, F32), (I32, F32), (F32, U8)] {
        cases.extend(Layout::WRITABLE.map(|layout| {
            Case::new(format!("cast/{from}/{to}/{layout}"), move |data| {
                let shape = [5, 37];
                Ok(Problem::new(
                    Cast(to),
                    [Array::blank(to, &shape).laid(layout)],
                    [data.bits(from, &shape).laid(layout)],
                ))
            })
        }));
        cases.push(Case::new(format!("cast/{from}/{to}/300001"), move |data| {
            Problem::inferring(Cast(to), [data.bits(from, &[300_001])])
        }));
    }
    // Any bits include subnormals, which leave the processor's own conversion for the one in software.
    let large = Case::new("cast/f32/bf16/padded/4099x1027", |data| {
        let shape = [4099, 1027];
        Ok(Problem::new(Cast(BF16), [Array::blank(BF16, &shape).laid(Layout::Padded)], [data.bits(F32, &shape)]))
    });
    cases.push(large.heavy());
    cases
}
