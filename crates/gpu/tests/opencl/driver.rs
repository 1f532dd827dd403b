//! Memory, queues and the choice of a device.

use polykern::ops::Map;
use polykern::{DType, Desc, Device, ErrorKind, Expr, Operator, Result, Stream, TensorRef};

use crate::harness::{in_new_process, on_device};

/// Queues `x = 10 * x + digit`, so that a value spells out the order of the calls that wrote it.
fn append(stream: &Stream, x: &mut TensorRef, digit: i32) -> Result<()> {
    Map::new(Expr::input(0) * 10 + digit).in_place().run(stream, &mut [x], &[])
}

#[test]
fn without_a_gpu_the_best_device_is_the_cpu_and_opencl_is_not_loaded() {
    in_new_process(|| {
        let best = Device::best()?;
        let nodes = ["dri", "nvidiactl", "kfd", "dxg", "mali0", "kgsl-3d0"];
        if cfg!(target_os = "linux") && !nodes.iter().any(|node| std::path::Path::new("/dev").join(node).exists()) {
            assert_eq!(best, Device::cpu()?);
            let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(!loaded.contains("libOpenCL") && !loaded.contains("libpocl"), "{loaded}");
        }
        assert!(!best.info().name.starts_with("pthread"), "{best} is PoCL");
        Ok(())
    });
}

#[test]
fn a_device_describes_itself_and_one_past_the_last_is_refused() {
    on_device(0, |device| {
        let info = device.info();
        assert!(!info.host_memory && info.compute_units > 0 && info.memory > Some(0), "{info:?}");
        assert!(!info.name.is_empty() && info.instruction_set.starts_with("OpenCL C"), "{info:?}");
        let beyond = Device::open(&format!("opencl:{}", polykern::device_count("opencl")?));
        assert_eq!(beyond.unwrap_err().kind(), ErrorKind::Place);
        Ok(())
    });
}

#[test]
fn running_out_of_memory_is_an_error_that_leaves_the_device_usable() {
    on_device(0, |device| {
        for refused in [device.zeros(DType::U8, [1 << 50]), device.pinned(DType::U8, [1 << 50])] {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::OutOfMemory);
        }
        assert_eq!(device.tensor(&[1, 2], [2])?.to_vec::<i32>()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn zeros_of_any_length_replace_what_a_block_held() {
    on_device(0, |device| {
        (0..=34).try_for_each(|len| {
            drop(device.tensor(&vec![0xffu8; len], [len])?);
            device.zeros(DType::U8, [len])?.to_vec::<u8>().map(|zeros| assert_eq!(zeros, vec![0; len]))
        })
    });
}

#[test]
fn streams_keep_their_order_from_pinned_memory_and_back() {
    on_device(0, |device| {
        const LEN: usize = 1 << 20;
        let (streams, mut x) = ([device.stream()?, device.stream()?], device.zeros(DType::I32, [LEN])?);
        let mut pinned = device.pinned(DType::I32, [LEN])?;
        assert!(pinned.as_ptr().addr().is_multiple_of(64));
        pinned.as_mut_slice()?.fill(1);

        let start = streams[1].event()?;
        streams[1].copy(&mut x, &pinned)?;
        (2..=8).try_for_each(|digit| append(&streams[digit as usize % 2], &mut x, digit))?;
        streams[1].copy(&mut pinned, &x)?;
        let end = streams[1].event()?;
        drop(x);
        let _reuses_its_block = device.zeros(DType::I32, [LEN])?;
        assert!(pinned.as_slice::<i32>()?.iter().all(|&value| value == 12_345_678));
        end.elapsed_since(&start)?;
        assert!(start.is_reached()? && end.is_reached()?);
        Ok(())
    });
}

#[test]
fn threads_launch_one_kernel_with_their_own_arguments() {
    on_device(0, |device| {
        let work = |digit| -> Result<()> {
            let (stream, mut x) = (device.stream()?, device.zeros(DType::I32, [300])?);
            (0..500).try_for_each(|_| append(&stream, &mut x, digit))?;
            let expected = (0..500).fold(0i32, |x, _| x.wrapping_mul(10).wrapping_add(digit));
            x.to_vec::<i32>().map(|x| assert_eq!(x, [expected; 300]))
        };
        std::thread::scope(|scope| {
            let threads = [3, 5, 7].map(|digit| scope.spawn(move || work(digit)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_recording_replays_on_a_foreign_queue_into_foreign_memory() {
    on_device(0, |device| {
        let (queue, memory) = (device.stream()?, device.tensor(&[1, 2, 3], [3])?);
        // SAFETY: both owners outlive these, and are left alone meanwhile.
        let (stream, mut tail) = unsafe {
            let tail = device.foreign_tensor(memory.as_ptr().wrapping_byte_add(4), &Desc::new(DType::I32, [2])?)?;
            (device.foreign_stream(queue.handle().unwrap())?, tail)
        };
        assert_eq!(stream.handle(), queue.handle());
        let recording = stream.record(|stream| append(stream, &mut tail, 7))?;
        (0..2).try_for_each(|_| recording.replay(&stream))?;
        drop((recording, tail, stream));
        queue.synchronize()?;
        assert_eq!(memory.to_vec::<i32>()?, [1, 277, 377]);
        Ok(())
    });
}

#[test]
fn two_devices_exchange_tensors_and_events_but_not_queues() {
    on_device(1, |second| {
        let first = &Device::open("opencl:0")?;
        let (here, there) = (first.stream()?, second.stream()?);
        let mut x = first.tensor(&[1, 2, 3, 4], [2, 2])?;
        append(&here, &mut x, 5)?;
        let event = here.event()?;
        there.wait(&event)?;
        there.synchronize()?;
        assert!(event.is_reached()?);

        let mut y = second.upload(&x.t())?;
        append(&there, &mut y, 6)?;
        here.copy(&mut x, &y)?;
        assert_eq!(x.to_vec::<i32>()?, [156, 356, 256, 456]);

        assert_eq!(polykern::add(&x, &y).unwrap_err().kind(), ErrorKind::Device);
        // SAFETY: the queue is valid, and the driver refuses it for its context before using it.
        let refused = unsafe { second.foreign_stream(here.handle().unwrap()) };
        assert_eq!(refused.err().map(|error| error.kind()), Some(ErrorKind::Device));
        Ok(())
    });
}
