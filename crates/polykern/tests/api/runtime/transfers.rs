use polykern::{DType, Device, ErrorKind, PlaceKind, Result, View, ViewMut};

use crate::support::{assert_fails, assert_holds, mock, reference, vector};

#[test]
fn any_layout_can_be_copied_between_any_two_devices() -> Result<()> {
    let devices = [reference(), mock::open().0, mock::open().0, Device::cpu()?];
    for (from, to) in devices.iter().flat_map(|from| devices.iter().map(move |to| (from, to))) {
        println!("from {from} to {to}");
        let x = from.tensor(&[1, 2, 3, 4, 5, 6], [2, 3])?;
        let moved = x.to_device(to)?;
        assert_eq!(moved.device(), Some(to));
        assert_holds(&moved, &[2, 3], &[1, 2, 3, 4, 5, 6]);
        assert_holds(&to.upload(&x.t())?, &[3, 2], &[1, 4, 2, 5, 3, 6]);
        assert_holds::<i32>(&to.upload(&x.slice(0, 2..)?)?, &[0, 3], &[]);

        let mut y = to.zeros(DType::I32, [2, 5])?;
        to.stream()?.copy(&mut y.view_mut().step_by(1, -2)?, &x)?;
        assert_holds(&y, &[2, 5], &[3, 0, 2, 0, 1, 6, 0, 5, 0, 4]);
        from.stream()?.copy(&mut y, &x.slice(1, 2..)?)?;
        assert_holds(&y, &[2, 5], &[3, 3, 3, 3, 3, 6, 6, 6, 6, 6]);

        assert_fails(y.copy_from(&x), ErrorKind::Shape, &["copy", "i32[2, 3]", "[2, 5]"]);
        assert_fails(y.copy_from(&from.zeros(DType::U32, [1])?), ErrorKind::Type, &["copy", "i32", "u32"]);
    }
    Ok(())
}

#[test]
fn strided_slices_cross_to_a_device_and_back() -> Result<()> {
    let (device, _) = mock::open();
    let x = device.upload(&View::new(&[1u8, 2, 3, 4], [2, 2])?.t())?;
    let mut back = [0u8; 7];
    ViewMut::strided(&mut back, &[2, 2], &[4, 2], 0)?.copy_from(&x)?;
    assert_eq!(back, [1, 0, 3, 0, 2, 0, 4]);
    Ok(())
}

#[test]
fn nothing_moves_unasked() -> Result<()> {
    let (device, counters) = mock::open();
    let mut x = vector(&device, &[1, 2])?;
    let y = polykern::sum(&polykern::mul(&x, &x)?, ..)?;
    assert_eq!(counters.transfers.get(), 1);
    assert_eq!((y.item::<i32>().is_err(), y.item::<i64>()?, counters.transfers.get()), (true, 5, 2));

    assert_fails(polykern::add(&x, &View::scalar(&1)), ErrorKind::Device, &["input 1", "mock", "borrowed"]);
    assert_fails(x.as_slice::<i32>(), ErrorKind::Device, &["as_slice", "host memory"]);
    assert_fails(x.as_mut_slice::<i32>(), ErrorKind::Device, &["as_mut_slice", "host memory"]);
    assert_eq!(counters.transfers.get(), 2);
    Ok(())
}

#[test]
fn pinned_memory_is_the_hosts_and_crosses_in_one_transfer() -> Result<()> {
    let (device, counters) = mock::open();
    let mut pinned = device.pinned(DType::I32, [2])?;
    assert_eq!(pinned.place(), Some(device.place().pinned()));
    assert_eq!((pinned.place().unwrap().kind(), pinned.as_slice::<i32>()?), (PlaceKind::Pinned, &[0, 0][..]));

    pinned.as_mut_slice()?.copy_from_slice(&[3, 4]);
    let negated = polykern::neg(&device.upload(&pinned)?)?;
    pinned.copy_from(&negated)?;
    assert_eq!((pinned.as_slice::<i32>()?, counters.transfers.get()), (&[-3, -4][..], 2));

    assert_fails(polykern::add(&negated, &pinned), ErrorKind::Device, &["input 1", "mock_pinned"]);
    assert_holds(&polykern::add(&pinned, &vector(&reference(), &[10])?)?, &[2], &[7, 6]);
    Ok(())
}
