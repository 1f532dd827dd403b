//! Views, checked against the offsets that their elements have.

use std::collections::HashSet;

use fastrand::Rng;
use polykern::{DType, Desc, ErrorKind, Result, View, ViewMut, f16};

use crate::support::{assert_fails, assert_holds, indices, reference, vector};

fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    indices(shape).iter().map(|index| index.iter().zip(strides).map(|(&i, stride)| i as isize * stride).sum()).collect()
}

/// A small layout whose strides are often those of a contiguous one, and otherwise anything.
fn random_layout(rng: &mut Rng) -> Result<Desc> {
    let shape = Vec::from_iter((0..rng.usize(..=4)).map(|_| rng.usize(1..=4)));
    let mut strides = vec![0; shape.len()];
    let mut next = 1;
    for (stride, &len) in strides.iter_mut().zip(&shape).rev() {
        *stride = if rng.u8(..3) > 0 { next } else { rng.isize(-12..=12) };
        next = *stride * len as isize;
    }
    Desc::strided(DType::F32, shape, strides)
}

/// Every shape of `rank` axes and `len` elements.
fn shapes_of(len: usize, rank: usize) -> Vec<Vec<usize>> {
    if rank == 0 {
        return if len == 1 { vec![Vec::new()] } else { Vec::new() };
    }
    let with_last = |last| shapes_of(len / last, rank - 1).into_iter().map(move |rest| [rest, vec![last]].concat());
    (1..=len).filter(|&last| len.is_multiple_of(last)).flat_map(with_last).collect()
}

#[test]
fn reshape_succeeds_exactly_when_some_strides_give_the_same_elements() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for _ in 0..300 {
        let desc = random_layout(&mut rng)?;
        let wanted = offsets(desc.shape(), desc.strides());
        for shape in (0..=3).flat_map(|rank| shapes_of(desc.len(), rank)) {
            // If any strides do, it is those that one step along each axis shows.
            let step =
                |axis: usize| if shape[axis] > 1 { wanted[shape[axis + 1..].iter().product::<usize>()] } else { 0 };
            let strides = Vec::from_iter((0..shape.len()).map(step));
            let possible = offsets(&shape, &strides) == wanted;
            let expected = if possible { Ok(strides) } else { Err(ErrorKind::Shape) };
            let got = desc.reshape(&shape).map(|view| view.strides().to_vec()).map_err(|error| error.kind());
            assert_eq!(got, expected, "{desc} as {shape:?}");
            outcomes[usize::from(possible)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 500), "{outcomes:?}");
    Ok(())
}

#[test]
fn overlap_contiguity_and_span_agree_with_the_offsets() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..3000 {
        let desc = random_layout(&mut rng)?;
        let offsets = offsets(desc.shape(), desc.strides());
        let distinct = HashSet::<_>::from_iter(&offsets).len() == offsets.len();
        assert!(distinct || desc.may_overlap(), "{desc}");
        assert_eq!(desc.is_contiguous(), offsets.iter().copied().eq(0..offsets.len() as isize), "{desc}");
        assert_eq!(desc.span(), *offsets.iter().min().unwrap()..offsets.iter().max().unwrap() + 1, "{desc}");
    }
    Ok(())
}

/// A tensor as a plain list, which views are imitated on by copying.
struct Model {
    shape: Vec<usize>,
    elements: Vec<u32>,
}

impl Model {
    /// The tensor of `shape` that has at each index what this one has at `source(index)`.
    fn rearranged(&self, shape: Vec<usize>, source: impl Fn(&mut Vec<usize>)) -> Self {
        let element = |mut index: Vec<usize>| {
            source(&mut index);
            self.elements[index.iter().zip(&self.shape).fold(0, |position, (i, len)| position * len + i)]
        };
        Self { elements: indices(&shape).into_iter().map(element).collect(), shape }
    }
}

/// Applies one random change to both.
fn change<'a>(rng: &mut Rng, view: View<'a>, model: &Model) -> Result<(View<'a>, Model)> {
    let (mut shape, rank) = (model.shape.clone(), model.shape.len());
    let axis = rng.usize(..rank.max(1));
    let named = axis as isize - if rng.bool() { rank as isize } else { 0 };
    Ok(match (rng.u8(..6), shape.get(axis).copied()) {
        (0, Some(len)) => {
            let (start, end) = (rng.usize(..=len / 2), rng.usize(len / 2..=len));
            shape[axis] = end - start;
            (view.slice(named, start..end)?, model.rearranged(shape, |index| index[axis] += start))
        }
        (1, Some(len)) => {
            let (step, backwards) = (rng.usize(1..=3), rng.bool());
            shape[axis] = len.div_ceil(step);
            let source = |index: &mut Vec<usize>| {
                index[axis] = if backwards { len - 1 - index[axis] * step } else { index[axis] * step }
            };
            (view.step_by(named, step as isize * if backwards { -1 } else { 1 })?, model.rearranged(shape, source))
        }
        (2, Some(len @ 1..)) => {
            let chosen = rng.usize(..len);
            shape.remove(axis);
            (view.select(named, chosen)?, model.rearranged(shape, |index| index.insert(axis, chosen)))
        }
        (3, Some(_)) => {
            shape.swap(axis, rank - 1);
            (view.transpose(named, -1)?, model.rearranged(shape, |index| index.swap(axis, rank - 1)))
        }
        (4, Some(_)) => {
            shape.rotate_left(axis);
            let order = Vec::from_iter((axis..rank).chain(0..axis));
            (view.permute(order)?, model.rearranged(shape, |index| index.rotate_right(axis)))
        }
        _ => {
            let at = rng.usize(..=rank);
            shape.insert(at, 1);
            let named = at as isize - if rng.bool() { rank as isize + 1 } else { 0 };
            (view.unsqueeze(named)?, model.rearranged(shape, |index| _ = index.remove(at)))
        }
    })
}

#[test]
fn chains_of_views_reach_the_right_elements_and_never_overlap() -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let elements = Vec::from_iter(0..6 * 7 * 8);
    let tensor = reference().tensor(&elements, [6, 7, 8])?;
    for _ in 0..300 {
        let (mut view, mut model) = (tensor.view(), Model { shape: vec![6, 7, 8], elements: elements.clone() });
        for _ in 0..6 {
            (view, model) = change(&mut rng, view, &model)?;
            assert_holds(&view, &model.shape, &model.elements);
            assert!(!view.desc().may_overlap(), "{view:?}");
        }
    }
    Ok(())
}

#[test]
fn broadcasts_ranges_and_ranks_0_and_12() -> Result<()> {
    let x = vector(&reference(), &[1, 2, 3])?;
    assert_holds(&x.unsqueeze(1)?.broadcast([2, 3, 2])?, &[2, 3, 2], &[1, 1, 2, 2, 3, 3, 1, 1, 2, 2, 3, 3]);
    assert_holds(&x.slice(0, 1..=1)?, &[1], &[2]);
    assert_holds::<i32>(&x.slice(0, 3..)?, &[0], &[]);
    assert_holds(&x.step_by(0, isize::MIN)?, &[1], &[3]);
    assert_holds(&x.select(0, 2)?.t(), &[], &[3]);
    let shape = [1, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 1];
    assert_holds(&x.into_shape(shape)?, &shape, &[1, 2, 3]);
    Ok(())
}

#[test]
fn a_view_borrows_its_slice_without_a_copy() -> Result<()> {
    let mut data = [0u8; 6];
    let borrowed = View::new(&data, [2, 3])?;
    assert!(borrowed.device().is_none() && borrowed.place().is_none());
    assert!(std::ptr::eq(borrowed.select(0, 1)?.as_slice::<u8>()?, &data[3..]));

    let source = reference().tensor(&[1u8, 2, 3, 4], [2, 2])?;
    ViewMut::strided(&mut data, &[2, 2], &[-1, 3], 2)?.copy_from(&source)?;
    assert_eq!(data, [0, 3, 1, 0, 4, 2]);
    Ok(())
}

#[test]
fn bytes_can_be_seen_as_any_type_that_they_are_aligned_for() -> Result<()> {
    #[repr(align(8))]
    struct Aligned([u8; 6]);
    let mut bytes = Aligned([0; 6]);
    bytes.0[2..4].copy_from_slice(&f16::ONE.to_ne_bytes());

    assert_eq!(View::from_bytes(&bytes.0, DType::F16, [3])?.as_slice::<f16>()?, [f16::ZERO, f16::ONE, f16::ZERO]);
    assert!(View::from_bytes(&bytes.0[1..1], DType::F64, [0])?.as_slice::<f64>()?.is_empty());
    assert_fails(View::from_bytes(&bytes.0[1..5], DType::F16, [2]), ErrorKind::Argument, &["aligned to 2"]);
    assert_fails(View::from_bytes(&bytes.0, DType::F32, [1]), ErrorKind::Shape, &["whole f32", "6 bytes"]);
    assert_fails(View::from_bytes(&bytes.0, DType::Bool, [6]), ErrorKind::Argument, &["0 or 1"]);
    Ok(())
}
