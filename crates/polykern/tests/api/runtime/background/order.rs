use polykern::{DType, Device, Result};

use super::append;
use crate::support::{assert_holds, mock, vector};

#[test]
fn calls_return_before_their_work_has_run() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, mut x) = (device.stream()?, vector(&device, &[0])?);
    append(&stream, &mut x, 1)?;
    let (y, event) = (polykern::neg(&x)?, stream.event()?);
    assert_eq!((counters.waiting.get(), event.is_reached()?), (2, false));
    assert_eq!((y.item::<i32>()?, counters.waiting.get(), event.is_reached()?), (-1, 0, true));
    Ok(())
}

#[test]
fn writes_on_different_streams_keep_their_order() -> Result<()> {
    let (device, _) = mock::open();
    let (streams, mut x) = ([device.stream()?, device.stream()?, device.stream()?], vector(&device, &[0])?);
    for (digit, stream) in (1..).zip([0, 1, 0, 2, 2, 1, 0]) {
        append(&streams[stream], &mut x, digit)?;
    }
    assert_eq!(x.item::<i32>()?, 1_234_567);
    Ok(())
}

#[test]
fn a_write_waits_for_the_readers_on_every_stream() -> Result<()> {
    let (device, _) = mock::open();
    let ([writer, first, second], mut x) =
        ([device.stream()?, device.stream()?, device.stream()?], vector(&device, &[0])?);
    let (mut a, mut b) = (vector(&device, &[0])?, vector(&device, &[0])?);
    append(&writer, &mut x, 1)?;
    first.copy(&mut a, &x)?;
    second.copy(&mut b, &x)?;
    append(&writer, &mut x, 2)?;
    writer.synchronize()?;
    assert_eq!([x.item::<i32>()?, a.item()?, b.item()?], [12, 1, 1]);
    Ok(())
}

#[test]
fn streams_wait_for_each_other_only_where_they_must() -> Result<()> {
    let (device, counters) = mock::open();
    let [first, second] = [device.stream()?, device.stream()?];
    let [shared, mut a, mut b] = [vector(&device, &[7])?, vector(&device, &[0])?, vector(&device, &[0])?];
    first.copy(&mut a, &shared)?;
    second.copy(&mut b, &shared)?;
    assert_eq!(counters.waits.get(), 0, "readers do not wait for each other");

    (0..3).try_for_each(|_| second.copy(&mut b, &a))?;
    assert_eq!(counters.waits.get(), 1, "one wait serves every later read");
    append(&first, &mut a, 1)?;
    second.copy(&mut b, &a)?;
    assert_eq!(b.item::<i32>()?, 71);
    Ok(())
}

#[test]
fn an_event_orders_work_that_shares_no_tensor() -> Result<()> {
    let (device, counters) = mock::open();
    let ([first, second], mut x) = ([device.stream()?, device.stream()?], vector(&device, &[0])?);
    append(&first, &mut x, 1)?;
    second.wait(&first.event()?)?;
    append(&first, &mut x, 2)?;
    second.synchronize()?;
    assert_eq!(counters.waiting.get(), 1);
    Ok(())
}

#[test]
fn pinned_copies_are_queued_and_the_host_waits_for_them() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, mut x) = (device.stream()?, vector(&device, &[0])?);
    let (mut up, mut down) = (device.pinned(DType::I32, [1])?, device.pinned(DType::I32, [1])?);
    up.as_mut_slice()?[0] = 4;
    stream.copy(&mut x, &up)?;
    append(&stream, &mut x, 2)?;
    assert_eq!((up.as_slice::<i32>()?, counters.waiting.get()), (&[4][..], 2), "reading waits for no reader");

    up.as_mut_slice()?[0] = 9;
    stream.copy(&mut down, &x)?;
    assert_eq!(counters.waiting.get(), 1);
    assert_eq!(down.as_slice::<i32>()?, [42]);
    Ok(())
}

#[test]
fn other_devices_wait_for_a_copy_into_pinned_memory() -> Result<()> {
    let (device, _) = mock::open();
    let (stream, mut x, mut pinned) = (device.stream()?, vector(&device, &[0])?, device.pinned(DType::I32, [1])?);
    append(&stream, &mut x, 1)?;
    stream.copy(&mut pinned, &x)?;
    assert_holds(&polykern::neg(&pinned)?, &[1], &[-1]);

    append(&stream, &mut x, 2)?;
    stream.copy(&mut pinned, &x)?;
    assert_holds(&mock::open().0.upload(&pinned)?, &[1], &[12]);

    stream.copy(&mut x, &pinned)?;
    append(&Device::cpu()?.stream()?, &mut pinned, 3)?;
    assert_eq!([x.item::<i32>()?, pinned.item()?], [12, 123]);
    Ok(())
}

#[test]
fn threads_on_their_own_streams_share_an_input_and_the_allocator() -> Result<()> {
    let (device, _) = mock::open();
    let mut shared = vector(&device, &[0])?;
    append(&device.stream()?, &mut shared, 5)?;
    let work = |digit| -> Result<()> {
        let stream = device.stream()?;
        (0..200).try_for_each(|_| {
            let mut x = polykern::neg(&shared)?;
            append(&stream, &mut x, digit)?;
            drop(polykern::neg(&x)?);
            x.item::<i32>().map(|x| assert_eq!(x, digit - 50))
        })
    };
    std::thread::scope(|scope| {
        let threads = [1, 2, 3].map(|digit| scope.spawn(move || work(digit)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
