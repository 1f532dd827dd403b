use std::sync::Arc;

use polykern::{DType, Device, ErrorKind, Operator, Place, PlaceKind, Result, View, ops::Scatter};

use crate::support::{assert_fails, assert_holds, child, mock, reference, vector};

#[test]
fn every_spelling_of_a_place_opens_the_same_device() -> Result<()> {
    let cpu = Device::cpu()?;
    for spelling in ["cpu", "CPU:0", " Place(cpu) ", "cpu_pinned"] {
        assert_eq!(Device::open(spelling)?, cpu, "{spelling}");
    }
    assert_eq!(Device::at(&Place::new("cpu", 0)?)?, cpu);
    assert_eq!((cpu.to_string().as_str(), cpu.place().kind()), ("cpu:0", PlaceKind::Cpu));
    assert_ne!(cpu, reference());
    Ok(())
}

#[test]
fn host_devices_describe_themselves() -> Result<()> {
    for device in [reference(), Device::cpu()?] {
        let info = device.info();
        assert!(info.host_memory && info.compute_units > 0, "{info:?}");
        assert!(!info.name.is_empty() && !info.instruction_set.is_empty(), "{info:?}");
    }
    assert_fails(reference().ceilings(), ErrorKind::Unsupported, &["ceilings"]);
    Ok(())
}

#[test]
fn the_registry_lists_and_counts_back_ends() -> Result<()> {
    mock::open();
    let found = Vec::from_iter(polykern::backends().into_iter().map(|backend| (backend.name, backend.devices)));
    assert_eq!(found[0].0, "cpu");
    assert!(found.contains(&("reference".into(), Ok(1))) && found.contains(&("mock".into(), Ok(64))), "{found:?}");
    assert_eq!([polykern::device_count("mock")?, polykern::device_count("abacus")?], [64, 0]);
    Ok(())
}

#[test]
fn a_back_end_needs_a_new_name_that_reads_as_itself() {
    let register = |name| polykern::register_backend(Arc::new(mock::Named(name)));
    assert_fails(register("cpu"), ErrorKind::Place, &["already registered"]);
    assert_fails(register("nvidia"), ErrorKind::Place, &["read as cuda"]);
    assert_fails(register("two words"), ErrorKind::Place, &["two words"]);
}

#[test]
fn a_generic_place_finds_a_vendor_back_end() {
    child::run(&[], || {
        assert_fails(Device::open("xpu:2"), ErrorKind::Place, &["xpu or kunlun"]);
        polykern::register_backend(Arc::new(mock::Named("kunlun")))?;
        let device = Device::open("xpu:2")?;
        assert_eq!((device.to_string().as_str(), device.place().kind()), ("kunlun:2", PlaceKind::Xpu));
        assert_eq!(device, Device::open("kunlun:2")?);
        Ok(())
    });
}

#[test]
fn a_call_runs_where_its_tensors_are_and_on_the_cpu_if_all_are_borrowed() -> Result<()> {
    let (borrowed, owned) = (View::scalar(&1), vector(&reference(), &[2])?);
    assert_eq!(polykern::add(&borrowed, &owned)?.device(), Some(&reference()));
    assert_eq!(polykern::add(&borrowed, &borrowed)?.device(), Some(&Device::cpu()?));
    Ok(())
}

#[test]
fn tensors_and_workspaces_free_their_memory() -> Result<()> {
    let (device, counters) = mock::open();
    let (stream, mut sums) = (device.stream()?, device.zeros(DType::BF16, [4])?);
    let others = (device.pinned(DType::U8, [4])?, device.zeros(DType::I32, [4])?, device.zeros(DType::BF16, [4])?);
    assert_holds::<f32>(&device.zeros(DType::F32, [0])?, &[0], &[]);
    assert_eq!(counters.live_allocations.get(), 4);

    // Adding 16-bit floats takes a workspace, which the device keeps for the next call.
    for _ in 0..3 {
        Scatter::slices(0).accumulate().run(&stream, &mut [&mut sums], &[&others.1, &others.2])?;
        assert_eq!(counters.live_allocations.get(), 5);
    }
    drop((stream, sums, others));
    device.release_spare_memory();
    assert_eq!(counters.live_allocations.get(), 0);
    Ok(())
}

#[test]
fn events_are_reached_in_order_and_only_compared_within_a_device() -> Result<()> {
    let other = reference().stream()?;
    for device in [Device::cpu()?, mock::open().0] {
        let stream = device.stream()?;
        let [first, second, third] = [stream.event()?, stream.event()?, stream.event()?];
        other.wait(&second)?;
        third.synchronize()?;
        assert!(first.is_reached()? && second.is_reached()? && third.is_reached()?);
        assert!(third.elapsed_since(&first)? >= second.elapsed_since(&first)?);
        assert_fails(third.elapsed_since(&other.event()?), ErrorKind::Device, &["elapsed_since", "reference:0"]);
    }
    Ok(())
}
