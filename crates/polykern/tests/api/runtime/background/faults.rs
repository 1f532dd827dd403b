use polykern::ops::Gather;
use polykern::{Device, ErrorKind, Operator, Result, Stream, Tensor};

use super::append;
use crate::support::{assert_fails, mock, vector};

/// Queues a look-up with a bad index, and gives its output.
fn bad_look_up(device: &Device, stream: &Stream) -> Result<Tensor> {
    let (table, pick, mut picked) = (vector(device, &[1, 2])?, vector(device, &[9])?, vector(device, &[0])?);
    Gather::slices(0).run(stream, &mut [&mut picked], &[&table, &pick])?;
    Ok(picked)
}

#[test]
fn a_fault_is_reported_once_by_its_own_stream_which_goes_on() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, other, mut x) = (device.stream()?, device.stream()?, vector(&device, &[0])?);
    let picked = bad_look_up(&device, &stream)?;
    append(&stream, &mut x, 1)?;
    other.wait(&stream.event()?)?;
    other.synchronize()?;
    device.synchronize()?;
    assert_fails(stream.synchronize(), ErrorKind::Index, &["0..2", "9"]);
    stream.synchronize()?;
    assert_eq!([x.item::<i32>()?, picked.item()?], [1, 0]);
    Ok(())
}

#[test]
fn reading_the_output_reports_it_even_after_its_stream_is_gone() -> Result<()> {
    let (device, _) = mock::open();
    let picked = bad_look_up(&device, &device.stream()?)?;
    assert_fails(picked.to_vec::<i32>(), ErrorKind::Index, &["0..2", "9"]);
    assert_eq!(picked.to_vec::<i32>()?, [0]);
    Ok(())
}

#[test]
fn reading_what_other_streams_made_of_the_output_reports_it() -> Result<()> {
    let (device, _) = mock::open();
    let mut picked = bad_look_up(&device, &device.stream()?)?;
    append(&device.stream()?, &mut picked, 1)?;
    let doubled = polykern::add(&picked, &picked)?;
    assert_fails(doubled.to_vec::<i32>(), ErrorKind::Index, &["0..2", "9"]);
    Ok(())
}

#[test]
fn a_fault_met_while_freeing_memory_is_kept() -> Result<()> {
    let (device, counters) = mock::open();
    let stream = device.stream()?;
    drop(bad_look_up(&device, &stream)?);
    device.release_spare_memory();
    assert_eq!(counters.waiting.get(), 0);
    assert_fails(stream.synchronize(), ErrorKind::Index, &["0..2", "9"]);
    stream.synchronize()
}

#[test]
fn a_failed_call_leaves_valid_bools_in_a_new_output() -> Result<()> {
    let (device, _) = mock::open();
    let (table, pick) = (vector(&device, &[true])?, vector(&device, &[9])?);
    drop(vector(&device, &[0xaau8])?);
    let picked = Gather::slices(0).call(&[&table, &pick])?;
    assert_fails(device.synchronize(), ErrorKind::Index, &["0..1", "9"]);

    let as_byte = polykern::Desc::new(polykern::DType::U8, [1])?;
    // SAFETY: the byte is that of `picked`, which outlives it and has no work queued.
    assert_eq!(unsafe { device.foreign_tensor(picked.as_ptr(), &as_byte)? }.item::<u8>()?, 0);
    Ok(())
}
