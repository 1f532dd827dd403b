//! What every dense case does: load its operands, plan, report its result, and take turns at being timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use polykern::{DType, Device, Operator, Tensor, TensorRef, bf16, f16};
use serde_json::json;

use crate::files;
use crate::request::Request;
use crate::timing::Stopwatch;

pub struct Contest<'a> {
    pub device: &'a Device,
    pub request: &'a Request,
    pub dtype: DType,
    setup: Duration,
}

impl<'a> Contest<'a> {
    pub fn new(device: &'a Device, request: &'a Request) -> Result<Self> {
        Ok(Self { device, request, dtype: request.get("dtype")?, setup: Duration::ZERO })
    }

    pub fn load(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.load_as(self.dtype, name, shape)
    }

    pub fn load_as(&self, dtype: DType, name: &str, shape: &[usize]) -> Result<Tensor> {
        files::load(self.device, dtype, name, shape)
    }

    /// Packs each copy of a rotated operand on its own, as a model packs its layers. One copy counts as set-up.
    pub fn pack_copies<T>(&mut self, pack: impl Fn() -> Result<T>) -> Result<Vec<T>> {
        let (copies, start) = (self.request.get("copies")?, Instant::now());
        let packed = (0..copies).map(|_| pack()).collect();
        self.device.synchronize()?;
        self.setup += start.elapsed() / copies;
        packed
    }

    pub fn run(self, operator: &impl Operator, inputs: &[&TensorRef]) -> Result<()> {
        self.run_rotating(operator, &[inputs.to_vec()])
    }

    /// Answers the request to prepare, then each request to time, until any other arrives. Successive calls take
    /// successive `input_sets`.
    pub fn run_rotating(self, operator: &impl Operator, input_sets: &[Vec<&TensorRef>]) -> Result<()> {
        let first = input_sets.first().context("there must be at least one copy")?;
        let descs = Vec::from_iter(first.iter().map(|input| input.desc()));
        let planning = Instant::now();
        let plan = operator.plan(self.device, &descs)?;
        let setup_seconds = (self.setup + planning.elapsed()).as_secs_f64();

        let stream = self.device.stream()?;
        let zeros = plan.outputs().iter().map(|desc| self.device.zeros(desc.dtype(), desc.shape()));
        let mut results = zeros.collect::<polykern::Result<Vec<Tensor>>>()?;
        let mut outputs = Vec::from_iter(results.iter_mut().map(|result| &mut **result));
        plan.run(&stream, &mut outputs, first)?;
        stream.synchronize()?;
        let indices = self.request.text("probes")?.split(',');
        let probes = indices.map(|index| element(outputs[0], index.parse()?)).collect::<Result<Vec<_>>>()?;
        println!("{}", json!({ "probes": probes, "setup_seconds": setup_seconds, "kernel": plan.explain() }));

        let mut rotation = input_sets.iter().cycle();
        let mut next_inputs = || rotation.next().unwrap_or(first);
        let call_eagerly = |inputs: &[&TensorRef]| match plan.outputs() {
            [_] => operator.call(inputs).map(|y| drop(black_box(y))),
            _ => operator.call_all(inputs).map(|ys| drop(black_box(ys))),
        };
        while let Some(stopwatch) = Stopwatch::for_next_turn(self.request)? {
            let seconds =
                stopwatch.median(|| plan.run(&stream, &mut outputs, next_inputs()), || stream.synchronize())?;
            // No ratio rests on the eager time, so it gets a shorter turn.
            let eager = stopwatch.halved().median(|| call_eagerly(next_inputs()), || self.device.synchronize())?;
            println!("{}", json!({ "seconds": seconds, "eager_seconds": eager }));
        }
        Ok(())
    }
}

fn element(tensor: &TensorRef, index: usize) -> Result<f64> {
    let element = tensor.reshape([tensor.len()])?.select(0, index)?;
    Ok(match element.dtype() {
        DType::F64 => element.item()?,
        DType::F32 => element.item::<f32>()?.into(),
        DType::BF16 => element.item::<bf16>()?.into(),
        DType::F16 => element.item::<f16>()?.into(),
        DType::I64 => element.item::<i64>()? as f64,
        other => bail!("unexpected result of type {other}"),
    })
}
