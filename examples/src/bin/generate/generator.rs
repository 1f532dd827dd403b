//! Prefill and decode.

use polykern::ops::Map;
use polykern::{DType, Device, Expr, Operator, Recording, Result, Sampler, Stream, Tensor, View};

use crate::forward::{Forward, Tokens};
use crate::model::Model;

/// The most tokens in one pass. It bounds the activations, however long a prompt is.
const CHUNK: usize = 512;

/// Continues one prompt, a token at a time.
pub struct Generator<'a> {
    prompt: &'a [u32],
    stream: Stream,
    forward: Forward<'a>,
    sampler: Sampler,
    /// The latest token. A decode step reads it, and replaces it with the next.
    token: Tensor,
    /// That token's position, and the length of the sequence with it.
    cursor: Tensor,
    decode_step: Recording,
}

impl<'a> Generator<'a> {
    /// Makes room for `new_tokens` after `prompt`, which is not empty.
    pub fn new(
        model: &'a Model,
        device: &Device,
        sampler: Sampler,
        prompt: &'a [u32],
        new_tokens: usize,
    ) -> Result<Self> {
        let stream = device.stream()?;
        let mut forward = Forward::new(model, device, prompt.len() + new_tokens, prompt.len().min(CHUNK))?;
        let (mut token, mut cursor) = (device.zeros(DType::U32, [1])?, device.zeros(DType::U32, [2])?);

        let decode_step = stream.record(|stream| {
            let (position, length) = (cursor.slice(0, ..1)?, cursor.slice(0, 1..)?);
            let logits = forward.run(stream, &Tokens { ids: &token, positions: &position, length: &length })?;
            sampler.run(stream, &mut token, logits, &length)?;
            Map::new(Expr::input(0) + 1).in_place().run(stream, &mut [&mut cursor], &[])
        })?;
        Ok(Self { prompt, stream, forward, sampler, token, cursor, decode_step })
    }

    /// Starts the sequence afresh with the prompt, and gives the first new token.
    pub fn prefill(&mut self) -> Result<u32> {
        let upload = |values: &[u32]| self.stream.device().tensor(values, [values.len()]);
        let mut end = 0;
        for chunk in self.prompt.chunks(CHUNK) {
            let positions: Vec<u32> = (end..).take(chunk.len()).collect();
            end += chunk.len() as u32;
            let (ids, positions, length) = (upload(chunk)?, upload(&positions)?, upload(&[end])?);
            let logits =
                self.forward.run(&self.stream, &Tokens { ids: &ids, positions: &positions, length: &length })?;
            self.sampler.run(&self.stream, &mut self.token, logits, &length)?;
        }
        self.stream.copy(&mut self.cursor, &View::new(&[end, end + 1], [2])?)?;
        self.token.item()
    }

    /// Gives the token after the one given last.
    pub fn decode(&mut self) -> Result<u32> {
        self.decode_step.replay(&self.stream)?;
        self.token.item()
    }
}
