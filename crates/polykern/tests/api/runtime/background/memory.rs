use polykern::ops::Scatter;
use polykern::{DType, ErrorKind, Operator, Result};

use super::append;
use crate::support::{assert_fails, floats, mock, vector};

#[test]
fn a_dropped_tensors_block_is_reused_at_once_and_after_its_work() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, x, mut y) = (device.stream()?, vector(&device, &[7])?, vector(&device, &[0])?);
    let block = x.as_ptr();
    stream.copy(&mut y, &x)?;
    drop(x);
    let zero = device.zeros(DType::I32, [1])?;
    assert_eq!((zero.as_ptr(), counters.waiting.get()), (block, 2));
    assert_eq!([zero.item::<i32>()?, y.item()?], [0, 7]);
    Ok(())
}

#[test]
fn a_dead_write_does_not_reach_the_blocks_next_owner() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, mut x) = (device.stream()?, vector(&device, &[7])?);
    let block = x.as_ptr();
    append(&stream, &mut x, 1)?;
    drop(x);
    let y = vector(&device, &[5])?;
    stream.synchronize()?;
    assert_eq!((y.as_ptr(), y.item::<i32>()?), (block, 5));
    Ok(())
}

#[test]
fn memory_goes_back_to_the_driver_only_after_its_work() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, mut x, pinned) = (device.stream()?, vector(&device, &[7])?, device.pinned(DType::I32, [1])?);
    stream.copy(&mut x, &pinned)?;
    drop(pinned);
    assert_eq!((counters.waiting.get(), counters.live_allocations.get()), (0, 1));

    drop(device.zeros(DType::U8, [mock::MEMORY / 2])?);
    assert_eq!((counters.waiting.get(), counters.live_allocations.get()), (0, 1), "it is too large to keep");

    append(&stream, &mut x, 1)?;
    drop((x, stream));
    assert_eq!((counters.waiting.get(), counters.live_allocations.get()), (1, 1));
    device.release_spare_memory();
    assert_eq!((counters.waiting.get(), counters.live_allocations.get()), (0, 0));
    Ok(())
}

#[test]
fn a_workspace_passes_from_stream_to_stream() -> Result<()> {
    let (device, counters) = mock::open();
    let (picks, ones) = (vector(&device, &[1, 1])?, polykern::exp(&device.zeros(DType::BF16, [2])?)?);
    let mut sums = [device.zeros(DType::BF16, [2])?, device.zeros(DType::BF16, [2])?];
    let tensors = counters.live_allocations.get();
    for sums in &mut sums {
        Scatter::slices(0).accumulate().run(&device.stream()?, &mut [sums], &[&picks, &ones])?;
    }
    assert_eq!(counters.live_allocations.get(), tensors + 1, "both calls have the same workspace");
    assert_eq!(floats(&sums[1])?, [0.0, 2.0]);
    assert_eq!(counters.waiting.get(), 0, "the second call came after the first");
    Ok(())
}

#[test]
fn spare_blocks_are_limited_and_make_way_when_memory_runs_out() -> Result<()> {
    let (device, counters) = mock::open();
    let sixteenths = |count| device.zeros(DType::U8, [count * mock::MEMORY / 16]);
    drop([sixteenths(1)?, sixteenths(1)?, sixteenths(1)?, sixteenths(1)?]);
    assert_eq!(counters.live_allocations.get(), 2, "an eighth is kept");

    let all = sixteenths(16)?;
    assert_eq!(counters.live_allocations.get(), 1);
    assert_fails(sixteenths(1), ErrorKind::OutOfMemory, &["bytes"]);
    assert_fails(polykern::neg(&all), ErrorKind::OutOfMemory, &["bytes"]);
    drop(all);
    assert_eq!(polykern::neg(&vector(&device, &[3])?)?.item::<i32>()?, -3);
    Ok(())
}
