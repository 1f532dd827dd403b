//! Streams, events, graphs, memory and threads.

use std::ffi::c_void;
use std::ptr::null_mut;

use polykern::{DType, Device, ErrorKind, Operator, PlaceKind, ops};

use super::{Setup, check_addition, counts, function, multiples, ramp};

type Handle = *mut c_void;

fn current_context() -> Handle {
    let mut context = null_mut();
    // SAFETY: it has this type.
    assert_eq!(unsafe { function::<extern "C" fn(&mut Handle) -> i32>("cuCtxGetCurrent")(&mut context) }, 0);
    context
}

/// Makes a device current, as another library would.
fn make_current(device: i32) -> Handle {
    let mut context = null_mut();
    // SAFETY: they have these types.
    unsafe {
        function::<extern "C" fn(&mut Handle, i32) -> i32>("cuDevicePrimaryCtxRetain")(&mut context, device);
        function::<extern "C" fn(Handle) -> i32>("cuCtxSetCurrent")(context);
    }
    context
}

#[test]
fn the_best_device_is_the_first_gpu() {
    Setup::new().run(|| {
        let device = Device::best()?;
        assert_eq!((device.to_string(), polykern::device_count("cuda")?), ("cuda:0".to_owned(), 2));
        let info = device.info();
        assert_eq!((&*info.name, &*info.instruction_set), ("Stand-in 0", "sm_90a"));
        assert_eq!((info.memory, info.compute_units, info.host_memory), (Some(1 << 30), 4, false));
        check_addition(&device)
    });
}

#[test]
fn work_runs_in_the_background_until_an_event_is_awaited() {
    Setup::new().run(|| {
        let device = Device::open("cuda")?;
        let (stream, x, mut y) = (device.stream()?, ramp(&device, 9)?, ramp(&device, 9)?);
        let (start, before) = (stream.event()?, counts().kernels);
        ops::Add.run(&stream, &mut [&mut y], &[&x, &x])?;
        let end = stream.event()?;
        assert!(!end.is_reached()? && counts().kernels == before);
        // The stand-in's clock counts work, so this is no measurement.
        assert!(!end.elapsed_since(&start)?.is_zero() && start.elapsed_since(&end)?.is_zero());
        assert!(end.is_reached()? && counts().kernels == before + 1);
        Ok(())
    });
}

#[test]
fn tensors_order_work_across_streams_without_the_host_waiting() {
    Setup::new().run(|| {
        let device = Device::open("cuda")?;
        let (first, second) = (device.stream()?, device.stream()?);
        let (mut x, mut y, mut z) = (ramp(&device, 9)?, ramp(&device, 9)?, ramp(&device, 9)?);
        let before = counts().kernels;
        ops::Add.run(&first, &mut [&mut y], &[&x, &x])?;
        ops::Add.run(&second, &mut [&mut z], &[&x, &y])?;
        // This must not overtake the other stream's reading of `x`.
        ops::Add.run(&first, &mut [&mut x], &[&y, &y])?;
        drop(y);
        assert_eq!(counts().kernels, before);
        assert_eq!((x.to_vec()?, z.to_vec()?), (multiples(4.0, 9), multiples(3.0, 9)));
        Ok(())
    });
}

#[test]
fn a_stream_waits_for_an_event_of_another_device() {
    Setup::new().run(|| {
        let (here, there) = (Device::open("cuda:0")?, Device::open("cuda:1")?);
        let (waiting, working, x, mut y) = (here.stream()?, there.stream()?, ramp(&there, 9)?, ramp(&there, 9)?);
        ops::Add.run(&working, &mut [&mut y], &[&x, &x])?;
        let done = working.event()?;
        waiting.wait(&done)?;
        waiting.wait(&Device::cpu()?.stream()?.event()?)?;
        assert!(!done.is_reached()?);
        waiting.synchronize()?;
        assert!(done.is_reached()?);
        assert_eq!(y.to_device(&here)?.to_vec::<f32>()?, multiples(2.0, 9));
        Ok(())
    });
}

#[test]
fn pinned_memory_is_copied_in_the_background() {
    Setup::new().run(|| {
        let device = Device::open("cuda")?;
        let (stream, x, mut pinned) = (device.stream()?, ramp(&device, 9)?, device.pinned(DType::F32, [9])?);
        assert_eq!(pinned.place().map(|place| place.kind()), Some(PlaceKind::Pinned));
        let before = stream.event()?;
        stream.copy(&mut pinned, &x)?;
        assert!(!before.is_reached()?);
        assert_eq!(pinned.as_slice::<f32>()?, multiples(1.0, 9));
        Ok(())
    });
}

#[test]
fn a_recording_replays_as_a_graph_and_may_be_dropped_early() {
    Setup::new().run(|| {
        let device = Device::open("cuda:1")?;
        let (stream, x, mut sum, mut twice) =
            (device.stream()?, ramp(&device, 9)?, ramp(&device, 9)?, ramp(&device, 9)?);
        let before = counts().kernels;
        let step = stream.record(|stream| {
            ops::Add.run(stream, &mut [&mut twice], &[&sum, &sum])?;
            ops::Add.run(stream, &mut [&mut sum], &[&twice, &x])
        })?;
        (0..3).try_for_each(|_| step.replay(&stream))?;
        drop((step, twice, x));
        assert_eq!((counts().graphs, counts().kernels), (3, before));
        assert_eq!(sum.to_vec::<f32>()?, multiples(15.0, 9));
        Ok(())
    });
}

#[test]
fn a_bad_index_in_a_graph_is_reported_once() {
    Setup::new().run(|| {
        let device = Device::open("cuda")?;
        let (stream, x, mut y) = (device.stream()?, ramp(&device, 9)?, ramp(&device, 2)?);
        let mut indices = device.tensor(&[3, 9], [2])?;
        let step = stream.record(|stream| ops::Gather::slices(0).run(stream, &mut [&mut y], &[&x, &indices]))?;
        step.replay(&stream)?;
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Index);
        indices.copy_from(&polykern::View::new(&[3, 8], [2])?)?;
        step.replay(&stream)?;
        assert_eq!((y.to_vec::<f32>()?, counts().graphs), (vec![3.0, 8.0], 2));
        Ok(())
    });
}

#[test]
fn any_thread_may_call_and_keeps_its_current_context() {
    Setup::new().run(|| {
        let devices = [Device::open("cuda:0")?, Device::open("cuda:1")?];
        std::thread::scope(|scope| {
            for foreign in [None, Some(0), Some(1)] {
                let devices = &devices;
                scope.spawn(move || {
                    let context = foreign.map_or(null_mut(), make_current);
                    devices.iter().try_for_each(check_addition).unwrap();
                    assert_eq!(current_context(), context);
                });
            }
        });
        assert!(current_context().is_null());
        Ok(())
    });
}

#[test]
fn a_foreign_stream_is_used_and_left_alive() {
    Setup::new().run(|| {
        let (device, mut handle) = (Device::open("cuda:1")?, null_mut());
        let (x, mut y) = (ramp(&device, 9)?, ramp(&device, 9)?);
        make_current(1);
        // SAFETY: they have these types, and the handle outlives the stream.
        let (stream, [synchronize, destroy]) = unsafe {
            function::<extern "C" fn(&mut Handle, u32) -> i32>("cuStreamCreate")(&mut handle, 1);
            let calls = ["cuStreamSynchronize", "cuStreamDestroy_v2"];
            (device.foreign_stream(handle)?, calls.map(|name| function::<extern "C" fn(Handle) -> i32>(name)))
        };
        assert_eq!(stream.handle(), Some(handle));
        let before = counts().kernels;
        ops::Add.run(&stream, &mut [&mut y], &[&x, &x])?;
        assert_eq!((synchronize(handle), counts().kernels), (0, before + 1));
        drop(stream);
        assert_eq!(destroy(handle), 0);
        assert_eq!(y.to_vec::<f32>()?, multiples(2.0, 9));
        Ok(())
    });
}

#[test]
fn a_later_process_loads_kernels_from_disk() {
    let setup = Setup::new().point("POLYKERN_CACHE_DIR", "cache");
    let compilations = || check_addition(&Device::open("cuda")?).map(|()| counts().compilations);
    setup.run(|| compilations().map(|count| assert!(count > 0)));
    setup.run(|| compilations().map(|count| assert_eq!(count, 0)));
}
