use std::thread;

use polykern::ops::{Matmul, Scatter};
use polykern::{DType, Device, Error, Event, Expr, KvCache, Operator, Plan, Recording, Result, Sampler, Stream};
use polykern::{Tensor, TensorRef, View, ViewMut, bf16};

use crate::support::{assert_close, on_each_device, seeded, vector};

/// Compiles only if all of these can be sent and shared between threads.
const _: () = {
    const fn shareable<T: Send + Sync + ?Sized>() {}
    shareable::<(Device, Stream, Event, Recording, Plan, Error, Expr, KvCache, Sampler)>();
    shareable::<(Tensor, View, ViewMut)>();
    shareable::<TensorRef>();
};

fn on_four_threads(work: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|number| scope.spawn(move || work(number)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn threads_share_a_plan_a_stream_and_weights() -> Result<()> {
    on_each_device(|device| {
        // Large enough for each call to want the device's own threads too.
        let (stream, weights) = (device.stream()?, device.pack(&seeded(device, 9, &[256, 256])?.0)?);
        let plan = Matmul::new().plan(device, &[seeded(device, 0, &[48, 256])?.0.desc(), weights.desc()])?;
        let inputs = (0..4).map(|seed| Ok(seeded(device, seed, &[48, 256])?.0)).collect::<Result<Vec<_>>>()?;
        let alone =
            inputs.iter().map(|x| polykern::matmul(x, &weights)?.to_vec::<f32>()).collect::<Result<Vec<_>>>()?;

        on_four_threads(|number| {
            let (x, expected) = (&inputs[number as usize], &alone[number as usize]);
            for _ in 0..8 {
                let mut y = device.zeros(DType::F32, [48, 256])?;
                plan.run(&stream, &mut [&mut y], &[x, &weights])?;
                assert!(
                    y.as_slice::<f32>()? == expected && polykern::matmul(x, &weights)?.as_slice::<f32>()? == expected
                );
            }
            Ok(())
        })
    })
}

#[test]
fn concurrent_calls_do_not_share_a_workspace() -> Result<()> {
    on_each_device(|device| {
        let stream = device.stream()?;
        on_four_threads(|number| {
            // Ever longer, so that workspaces are replaced and plans are evicted while others are in use.
            for len in 1..200 {
                let (mut sums, update) = (device.zeros(DType::BF16, [len])?, bf16::from_f32(number as f32));
                let picks = vector(device, &Vec::from_iter((0..len as u32).chain(0..len as u32)))?;
                Scatter::slices(0).accumulate().run(&stream, &mut [&mut sums], &[&picks, &View::scalar(&update)])?;
                assert_close(&sums, &[len], &vec![2.0 * number as f64; len]);
            }
            Ok(())
        })
    })
}
