use std::thread;

use polykern::ops::{self, Attention, Map};
use polykern::{DType, Device, ErrorKind, Expr, InPlace, KvCache, Operator, Result, Tensor, View};

use crate::support::{assert_close, assert_fails, assert_holds, mock, on_each_device, reference, vector};

fn increment() -> InPlace<Map> {
    Map::new(Expr::input(0) + 1).in_place()
}

#[test]
fn calls_run_at_each_replay_on_what_the_tensors_hold_then() -> Result<()> {
    for device in [reference(), mock::open().0, Device::cpu()?] {
        let (stream, mut x, mut y) = (device.stream()?, vector(&device, &[1, 2])?, vector(&device, &[0, 0])?);
        let recording = stream.record(|stream| {
            stream.copy(&mut y, &x)?;
            ops::Mul.in_place().run(stream, &mut [&mut y], &[&x])
        })?;
        assert_holds(&y, &[2], &[0, 0]);
        recording.replay(&stream)?;
        assert_holds(&y, &[2], &[1, 4]);
        x.copy_from(&View::new(&[3, 4], [2])?)?;
        recording.replay(&device.stream()?)?;
        assert_holds(&y, &[2], &[9, 16]);
        assert!(recording.explain().starts_with("copy(") && recording.explain().contains("\nmul("));
    }
    Ok(())
}

#[test]
fn one_recording_serves_every_decode_step() -> Result<()> {
    on_each_device(|device| {
        let (stream, mut cache) = (device.stream()?, KvCache::new(device, DType::F32, [1, 1, 8, 1])?);
        let (mut position, mut length) = (vector(device, &[0u32])?, vector(device, &[1u32])?);
        let zero = || device.zeros(DType::F32, [1, 1]);
        let (key, mut value, mut y) = (zero()?, zero()?, zero()?);
        let step = stream.record(|stream| {
            cache.write(stream, &key, &value, &position)?;
            Attention::new().lengths().run(stream, &mut [&mut y], &[&key, cache.keys(), cache.values(), &length])?;
            [&mut position, &mut length, &mut value]
                .into_iter()
                .try_for_each(|x| increment().run(stream, &mut [x], &[]))
        })?;

        // All keys are alike, so each step gives the mean of the values 0, 1, .. so far.
        for count in 0..8 {
            step.replay(&stream)?;
            assert_close(&y, &[1, 1], &[f64::from(count) / 2.0]);
        }
        assert_fails(step.replay(&stream), ErrorKind::Index, &["cache_write", "0..8", "got 8"]);
        Ok(())
    })
}

#[test]
fn a_recording_keeps_dropped_tensors_alive_until_it_is_dropped() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, x, mut y) = (device.stream()?, vector(&device, &[1, 2, 3])?, vector(&device, &[0, 0])?);
    let recording = stream.record(|stream| ops::Neg.run(stream, &mut [&mut y], &[&x.slice(0, 1..)?]))?;
    drop((x, stream));
    device.release_spare_memory();
    assert_eq!(counters.live_allocations.get(), 2);
    recording.replay(&device.stream()?)?;
    assert_holds(&y, &[2], &[-2, -3]);
    drop(recording);
    device.release_spare_memory();
    assert_eq!(counters.live_allocations.get(), 1);
    Ok(())
}

#[test]
fn a_replay_can_itself_be_recorded() -> Result<()> {
    let (stream, mut count) = (reference().stream()?, vector(&reference(), &[0])?);
    let once = stream.record(|stream| increment().run(stream, &mut [&mut count], &[]))?;
    let thrice = stream.record(|stream| (0..3).try_for_each(|_| once.replay(stream)))?;
    drop(once);
    thrice.replay(&stream)?;
    assert_holds(&count, &[1], &[3]);
    assert_fails(count.as_slice::<i32>(), ErrorKind::Argument, &["recording"]);
    Ok(())
}

#[test]
fn what_cannot_be_recorded_is_refused() -> Result<()> {
    let (stream, mut y) = (reference().stream()?, vector(&reference(), &[7])?);
    let borrowing = stream.record(|stream| ops::Neg.run(stream, &mut [&mut y], &[&View::scalar(&1)]));
    assert_fails(borrowing, ErrorKind::Argument, &["neg", "borrowed slice"]);
    assert_fails(stream.record(|stream| stream.synchronize()), ErrorKind::Argument, &["synchronize", "recorded"]);
    assert_fails(stream.record(|stream| stream.event().map(drop)), ErrorKind::Argument, &["event", "recorded"]);
    let elsewhere = vector(&mock::open().0, &[1])?;
    assert_fails(stream.record(|stream| stream.copy(&mut y, &elsewhere)), ErrorKind::Argument, &["between devices"]);
    assert_eq!(y.as_mut_slice::<i32>()?, [7]);

    let empty = stream.record(|_| Ok(()))?;
    assert_fails(empty.replay(&Device::cpu()?.stream()?), ErrorKind::Device, &["replay", "reference:0", "cpu:0"]);
    Ok(())
}

#[test]
fn no_slice_is_lent_that_a_replay_could_race_with() -> Result<()> {
    let (mut x, mut y) = (vector(&reference(), &[1])?, vector(&reference(), &[2])?);
    let recording = reference().stream()?.record(|stream| ops::Neg.run(stream, &mut [&mut y], &[&x]))?;
    assert_eq!(x.as_slice::<i32>()?, [1]);
    assert_fails(x.as_mut_slice::<i32>(), ErrorKind::Argument, &["as_mut_slice", "recording"]);
    assert_fails(y.as_slice::<i32>(), ErrorKind::Argument, &["as_slice", "recording"]);
    drop(recording);
    assert_eq!([x.as_mut_slice::<i32>()?[0], y.as_mut_slice()?[0]], [1, 2]);
    Ok(())
}

#[test]
fn replays_from_several_threads_and_ordinary_calls_take_turns() -> Result<()> {
    on_each_device(|device| {
        let (mut a, mut b) = (device.zeros(DType::I32, [2000])?, device.zeros(DType::I32, [2000])?);
        // The two recordings name the tensors in opposite orders, which must not deadlock.
        let record = |pair: [&mut Tensor; 2]| {
            device.stream()?.record(|stream| pair.into_iter().try_for_each(|x| increment().run(stream, &mut [x], &[])))
        };
        let recordings = [record([&mut a, &mut b])?, record([&mut b, &mut a])?];
        thread::scope(|scope| {
            for recording in recordings.iter().cycle().take(4) {
                scope.spawn(|| (0..50).for_each(|_| recording.replay(&device.stream().unwrap()).unwrap()));
            }
            (0..50).try_for_each(|_| {
                assert!(polykern::equal(&a, &b)?.to_vec::<bool>()? == [true; 2000], "half a replay was seen");
                // This changes nothing, unless it overwrites what a replay has just stored.
                ops::Maximum.in_place().call_into(&mut [&mut a], &[&b])
            })
        })?;
        assert_holds(&a, &[2000], &[200; 2000]);
        assert_holds(&b, &[2000], &[200; 2000]);
        Ok(())
    })
}
