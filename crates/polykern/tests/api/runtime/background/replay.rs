use polykern::ops::Gather;
use polykern::{DType, ErrorKind, Operator, Result, View};

use super::append;
use crate::support::{assert_fails, mock, vector};

#[test]
fn a_replay_is_one_graph_that_is_ordered_like_any_call() -> Result<()> {
    let (device, counters) = mock::open();
    let ([first, second], mut x) = ([device.stream()?, device.stream()?], vector(&device, &[0])?);
    let recording = first.record(|stream| [1, 2].into_iter().try_for_each(|digit| append(stream, &mut x, digit)))?;
    assert_eq!(counters.waiting.get(), 0);

    recording.replay(&first)?;
    append(&second, &mut x, 3)?;
    recording.replay(&first)?;
    recording.replay(&second)?;
    assert_eq!((counters.graph_launches.get(), counters.waiting.get()), (3, 7));
    assert_eq!(x.item::<i32>()?, 1_231_212);
    Ok(())
}

#[test]
fn a_new_input_waits_for_the_replay_that_reads_the_old_one() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, mut x, mut y) = (device.stream()?, vector(&device, &[1])?, vector(&device, &[0])?);
    let recording = stream.record(|stream| stream.copy(&mut y, &x))?;
    recording.replay(&stream)?;
    x.copy_from(&View::scalar(&2))?;
    assert_eq!(y.item::<i32>()?, 1);
    recording.replay(&stream)?;
    assert_eq!(y.item::<i32>()?, 2);
    Ok(())
}

#[test]
fn a_recording_and_its_inputs_can_be_dropped_while_it_is_queued() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, x, mut y) = (device.stream()?, vector(&device, &[7])?, vector(&device, &[0])?);
    let (recording, block) = (stream.record(|stream| stream.copy(&mut y, &x))?, x.as_ptr());
    drop(x);
    recording.replay(&stream)?;
    drop(recording);
    let zero = device.zeros(DType::I32, [1])?;
    assert_eq!((zero.as_ptr(), zero.item::<i32>()?, y.item::<i32>()?), (block, 0, 7));
    Ok(())
}

#[test]
fn a_fault_in_a_replay_belongs_to_that_replay() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, table) = (device.stream()?, vector(&device, &[5, 6])?);
    let (mut pick, mut picked) = (vector(&device, &[2])?, vector(&device, &[0])?);
    let recording = stream.record(|stream| Gather::slices(0).run(stream, &mut [&mut picked], &[&table, &pick]))?;
    recording.replay(&stream)?;
    assert_fails(picked.item::<i32>(), ErrorKind::Index, &["0..2"]);

    pick.copy_from(&View::scalar(&1))?;
    recording.replay(&stream)?;
    assert_eq!(picked.item::<i32>()?, 6);
    Ok(())
}
