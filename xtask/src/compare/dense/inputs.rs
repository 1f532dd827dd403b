//! Random inputs. Each is a short pattern that contestants repeat to fill an operand, so that all of them see the
//! same values without large files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use half::{bf16, f16};

use super::case::{Case, DType, Matmul, Matrix, MatrixOp, Problem};
use crate::compare::random::Random;

/// A prime, so that rows do not repeat, and longer than any vocabulary, so that a row has one maximum.
const PERIOD: usize = 262_139;

pub struct Pattern {
    values: Vec<f64>,
    bytes: Vec<u8>,
}

impl Pattern {
    /// The element at a flat index of the operand.
    pub fn at(&self, index: usize) -> f64 {
        self.values[index % PERIOD]
    }

    /// The raw elements of an operand of `len` elements, in pieces.
    pub fn repeated(&self, len: usize) -> impl Iterator<Item = &[u8]> {
        let size = self.bytes.len() / PERIOD;
        (0..len).step_by(PERIOD).map(move |start| &self.bytes[..PERIOD.min(len - start) * size])
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        Ok(fs::write(file, &self.bytes)?)
    }

    pub fn normal(random: &mut Random, dtype: DType, deviation: f64) -> Self {
        let mut bytes = Vec::new();
        let values = (0..PERIOD).map(|_| store(deviation * random.normal(), dtype, &mut bytes)).collect();
        Self { values, bytes }
    }

    fn indices(random: &mut Random, bound: usize) -> Self {
        let indices: Vec<u32> = (0..PERIOD).map(|_| random.within(0..bound) as u32).collect();
        let bytes = indices.iter().flat_map(|index| index.to_ne_bytes()).collect();
        Self { values: indices.into_iter().map(f64::from).collect(), bytes }
    }
}

/// Appends `value` to `bytes`, and returns what it was rounded to.
fn store(value: f64, dtype: DType, bytes: &mut Vec<u8>) -> f64 {
    match dtype {
        DType::F64 => {
            bytes.extend(value.to_ne_bytes());
            value
        }
        DType::F32 => {
            bytes.extend((value as f32).to_ne_bytes());
            f64::from(value as f32)
        }
        DType::Bf16 => {
            bytes.extend(bf16::from_f64(value).to_ne_bytes());
            bf16::from_f64(value).to_f64()
        }
        DType::F16 => {
            bytes.extend(f16::from_f64(value).to_ne_bytes());
            f16::from_f64(value).to_f64()
        }
    }
}

/// The patterns of one case, by the name of the operand.
pub struct Inputs(BTreeMap<&'static str, Pattern>);

impl Inputs {
    pub fn draw(case: &Case, random: &mut Random) -> Self {
        let deviations: &[(&str, f64)] = match case.problem {
            // Results of unit size keep f16 in range and GELU on its curved part.
            Problem::Matmul(Matmul { k, .. }) => &[("x", 1.0), ("w", (k as f64).sqrt().recip()), ("bias", 1.0)],
            Problem::Attention(_) => &[("q", 1.5), ("k", 1.0), ("v", 1.0)],
            Problem::Rope(_) => &[("x", 1.0)],
            // About as peaked as the logits of a language model.
            Problem::Matrix(Matrix { op: MatrixOp::Sample { .. }, .. }) => &[("x", 3.0)],
            Problem::Matrix(_) => &[("x", 1.0), ("other", 1.0), ("weight", 1.0), ("bias", 1.0)],
        };
        let mut patterns: BTreeMap<_, _> =
            deviations.iter().map(|&(name, spread)| (name, Pattern::normal(random, case.dtype, spread))).collect();
        if let Problem::Matrix(Matrix { op: MatrixOp::Gather { .. }, rows, .. }) = case.problem {
            patterns.insert("ids", Pattern::indices(random, rows));
        }
        Self(patterns)
    }

    pub fn get(&self, name: &str) -> &Pattern {
        &self.0[name]
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        self.0.iter().try_for_each(|(name, pattern)| pattern.write(&folder.join(name)))
    }
}
