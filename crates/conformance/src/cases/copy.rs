//! Copies between layouts, and in and out of packed storage.

use fastrand::Rng;
use polykern::DType::{self, *};
use polykern::{TensorRef, ops};

use super::{FLOATS, RANK_12, SIZES, around, pick, random_shape};
use crate::Case;
use crate::array::{Array, shape_name};
use crate::layout::Layout::{self, *};
use crate::problem::Problem;

fn copy(dtype: DType, shape: &[usize], from: Layout, to: Layout) -> Case {
    let shape = shape.to_vec();
    Case::new(format!("copy/{dtype}/{from}-to-{to}/{}", shape_name(&shape)), move |data| {
        let (output, input) = (Array::blank(dtype, &shape).laid(to), data.bits(dtype, &shape).laid(from));
        Ok(Problem::new(ops::Copy, [output], [input]).same_bits())
    })
}

/// Packs, gives the packed tensor new values, and reads those back.
fn repack(dtype: DType, shape: &[usize], from: Layout, to: Layout) -> Case {
    let shape = shape.to_vec();
    Case::new(format!("copy/{dtype}/{from}-to-packed-to-{to}/{}", shape_name(&shape)), move |data| {
        let call = |stream: &polykern::Stream, outputs: &mut [&mut TensorRef], inputs: &[&TensorRef]| {
            let mut packed = stream.device().pack(inputs[0])?;
            stream.copy(outputs[0], &packed)?;
            stream.copy(&mut packed, inputs[1])?;
            stream.copy(outputs[1], &packed)
        };
        let outputs = [(); 2].map(|()| Array::blank(dtype, &shape).laid(to));
        Ok(Problem::calling(call, outputs, [(); 2].map(|()| data.bits(dtype, &shape).laid(from))).same_bits())
    })
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in DType::ALL {
        cases.extend([&[][..], &[0], &[3, 0, 2], &[77]].map(|shape| copy(dtype, shape, Contiguous, Contiguous)));
        cases.push(copy(dtype, &[21, 35], Transposed, Contiguous));
    }
    for dtype in SIZES {
        for from in [Contiguous].into_iter().chain(Layout::READABLE) {
            cases
                .extend([Contiguous].into_iter().chain(Layout::WRITABLE).map(|to| copy(dtype, &[2, 19, 37], from, to)));
        }
        for len in around(&[4, 8, 16, 32, 64, 128]) {
            cases.push(copy(dtype, &[len, 70], Transposed, Contiguous));
            cases.push(copy(dtype, &[len, len], Contiguous, Transposed));
        }
        let orders: [&[usize]; 4] = [&[0, 2, 1, 3], &[0, 2, 3, 1], &[0, 3, 1, 2], &[3, 2, 1, 0]];
        cases.extend(orders.map(|order| copy(dtype, &[3, 17, 5, 33], Order(order), Contiguous)));
        cases.push(copy(dtype, &[1000, 3], Transposed, Contiguous));
        cases.push(copy(dtype, &[1000, 2, 3], Transposed, Contiguous));
        cases.push(copy(dtype, RANK_12, Shuffled(1), Shuffled(2)));
        // A reorder into these strides once went wrong in oneDNN.
        cases.push(copy(dtype, &[2, 2, 3, 2], Contiguous, Strides(&[48, 100, 8, 3])));

        let rows = (1 << 20) / dtype.size() / 700;
        cases.extend([Contiguous, Transposed, Padded].map(|from| copy(dtype, &[rows, 771], from, Contiguous)));
    }
    for dtype in FLOATS {
        for shape in [&[1, 1][..], &[0, 5], &[33, 65], &[64, 128], &[2, 3, 7, 47], &[515, 521]] {
            cases.extend([Contiguous, Transposed].map(|layout| repack(dtype, shape, layout, layout)));
        }
        cases.extend(Layout::READABLE.map(|from| repack(dtype, &[19, 49], from, Reversed)));
    }
    cases.push(copy(F32, &[2064, 2063], Transposed, Contiguous).heavy());
    cases.push(copy(F32, &[2048, 2112], Transposed, Contiguous).heavy());
    cases.push(copy(BF16, &[2513, 2511], Transposed, Unaligned).heavy());
    cases.push(copy(F64, &[2, 891, 893], Transposed, Padded).heavy());
    cases.push(copy(F64, &[2_200_001], Contiguous, Unaligned).heavy());
    cases
}

pub fn random(rng: &mut Rng) -> Case {
    copy(pick(rng, &DType::ALL), &random_shape(rng, 0), Layout::random_input(rng), Layout::random_output(rng))
}
