//! Indices that are out of range, which only the device can see.

use polykern::ops::{Gather, Scatter};
use polykern::{ErrorKind, Operator, Stream};

use crate::harness::on_device;

/// Just outside a table of four on either side, valid in its low half only, and far enough to crash.
const BAD: [i64; 5] = [4, -1, 1 << 32, 1 << 44, i64::MIN];

#[track_caller]
fn assert_reported_once(stream: &Stream, index: i64) {
    let error = stream.synchronize().unwrap_err();
    assert!(error.kind() == ErrorKind::Index && error.to_string().contains(&format!("0..4, got {index}")), "{error}");
    stream.synchronize().unwrap();
}

#[test]
fn a_bad_scatter_writes_nothing_outside_its_target() {
    on_device(0, |device| {
        let (stream, other, updates) = (device.stream()?, device.stream()?, device.tensor(&[7, 7], [2])?);
        for index in BAD {
            let (mut storage, picks) = (device.tensor(&[1; 12], [12])?, device.tensor(&[2, index], [2])?);
            Scatter::slices(0).run(&stream, &mut [&mut storage.view_mut().slice(0, 4..8)?], &[&picks, &updates])?;
            other.wait(&stream.event()?)?;
            other.synchronize()?;
            assert_reported_once(&stream, index);

            // Whether the good index is still served is left open.
            let after = storage.to_vec::<i32>()?;
            assert!(after.iter().enumerate().all(|(i, &value)| value == 1 || (i, value) == (6, 7)), "{after:?}");
        }
        Ok(())
    });
}

#[test]
fn a_bad_gather_reads_nothing_outside_its_table_and_a_good_one_follows() {
    on_device(0, |device| {
        let (stream, storage) = (device.stream()?, device.tensor(&[-1, 10, 11, 12, 13, -1], [6])?);
        let (table, mut picked) = (storage.slice(0, 1..5)?, device.tensor(&[0], [1])?);
        for index in BAD {
            Gather::slices(0).run(&stream, &mut [&mut picked], &[&table, &device.tensor(&[index], [1])?])?;
            assert_reported_once(&stream, index);
            assert_ne!(picked.item::<i32>()?, -1);
        }
        let look_up = |index: i64| Gather::slices(0).call(&[&table, &device.tensor(&[index], [1])?])?.item::<i32>();
        assert_eq!(look_up(4).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(look_up(3)?, 13);
        Ok(())
    });
}
