use polykern::{DType, Desc, Device, ErrorKind, Result};

use super::append;
use crate::support::{assert_fails, assert_holds, mock, vector};

#[test]
fn dropping_a_foreign_tensor_waits_for_its_work_and_frees_nothing() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, owner) = (device.stream()?, vector(&device, &[1, 2, 3])?);
    // SAFETY: these are the last two elements of `owner`, which is left alone meanwhile.
    let mut tail = unsafe { device.foreign_tensor(owner.as_ptr().wrapping_byte_add(4), &Desc::new(DType::I32, [2])?)? };
    append(&stream, &mut tail, 9)?;
    drop(tail);
    device.release_spare_memory();
    assert_eq!((counters.waiting.get(), counters.live_allocations.get()), (0, 1));
    assert_holds(&owner, &[3], &[1, 29, 39]);
    Ok(())
}

#[test]
fn a_foreign_address_must_be_aligned() -> Result<()> {
    let (device, _) = mock::open();
    let owner = vector(&device, &[1, 2])?;
    for address in [std::ptr::null_mut(), owner.as_ptr().wrapping_byte_add(2)] {
        // SAFETY: both are refused before they are used.
        let refused = unsafe { device.foreign_tensor(address, &Desc::new(DType::I32, [1])?) };
        assert_fails(refused, ErrorKind::Argument, &["foreign_tensor", "aligned for i32"]);
    }
    Ok(())
}

#[test]
fn a_foreign_stream_queues_on_its_owners_and_lets_go_of_it_when_dropped() -> Result<()> {
    let (device, counters) = mock::open();
    let (owner, mut x) = (device.stream()?, vector(&device, &[0])?);
    // SAFETY: `owner` is dropped after it.
    let foreign = unsafe { device.foreign_stream(owner.handle().unwrap())? };
    assert_eq!(foreign.handle(), owner.handle());
    append(&foreign, &mut x, 1)?;
    owner.synchronize()?;
    assert_eq!(counters.waiting.get(), 0);

    append(&foreign, &mut x, 2)?;
    drop(foreign);
    assert_eq!(counters.waiting.get(), 0);
    drop(owner);
    append(&device.stream()?, &mut x, 3)?;
    assert_eq!(x.item::<i32>()?, 123);
    Ok(())
}

#[test]
fn the_cpu_has_no_stream_handles() -> Result<()> {
    let cpu = Device::cpu()?;
    assert_eq!(cpu.stream()?.handle(), None);
    // SAFETY: it is refused before it is used.
    assert_fails(unsafe { cpu.foreign_stream(std::ptr::null_mut()) }, ErrorKind::Unsupported, &["streams"]);
    Ok(())
}
