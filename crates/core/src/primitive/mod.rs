//! The few things that a back end computes. Operators lower to them.
//!
//! A primitive is plain data, already validated: ranks, shapes and types are as each type documents, broadcasting
//! has been turned into zero strides, and no output overlaps itself unless said otherwise. Operands are strided
//! unless said otherwise. Two operands alias only by being the very same view, and only where that is allowed.
//!
//! What comes from tensors is not validated: a back end checks each index, position and length before using it, and
//! reports a bad one as [`ErrorKind::Index`](crate::ErrorKind::Index). Such tensors may have any integer type.
//!
//! Where a primitive says that a bad value is reported before anything is written, that holds for synchronous queues.
//! Any other reports it when it is next synchronised; the outputs then hold valid but unspecified values, and nothing
//! outside them has been touched.

mod attention;
mod indexing;
mod matmul;
mod pointwise;
mod rows;
pub mod sparse;

pub use attention::{Attention, CacheWrite};
pub use indexing::{Gather, Scatter};
pub use matmul::{Epilogue, MathMode, Matmul, Pack, Unpack};
pub use pointwise::{Copy, Dot, Map, Reduce, Reduction, Sweep};
pub use rows::{Norm, Normalize, Pairing, Residual, Rotary, Sample, Softmax};

use std::ops::Deref;

use self::sparse::{
    Arrange, BandedSolve, Convert, Diagonal, Expand, Factorize, SampledProduct, SparseMatmul, SparseProduct,
    SparseSoftmax, SparseSum, TriangularSolve,
};
use crate::backend::Address;
use crate::{Desc, Result};

/// A view of one of the tensors that a plan is launched with. It dereferences to its [`Desc`].
#[derive(Clone, core::marker::Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The view's layout.
    pub desc: Desc,
    /// Which of the launch's addresses it belongs to.
    pub slot: usize,
    /// How many bytes after that address its first element is.
    pub offset: isize,
}

impl Operand {
    /// Where the first element is in this launch.
    #[inline]
    pub fn address(&self, slots: &[Address]) -> Address {
        slots[self.slot].offset(self.offset)
    }

    /// Another view with the same first element.
    pub fn view(&self, change: impl FnOnce(&Desc) -> Result<Desc>) -> Result<Self> {
        Ok(Self { desc: change(&self.desc)?, ..*self })
    }

    /// This view with its last two axes exchanged.
    #[must_use]
    pub fn t(&self) -> Self {
        Self { desc: self.desc.t(), ..*self }
    }

    /// This view broadcast to `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        self.view(|desc| desc.broadcast(shape))
    }
}

impl Deref for Operand {
    type Target = Desc;

    fn deref(&self) -> &Desc {
        &self.desc
    }
}

macro_rules! primitives {
    ($($variant:ident $name:literal: |$p:ident| $written:expr, $read:expr;)+) => {
        /// One unit of work for a back end.
        #[derive(Clone, Debug)]
        #[allow(missing_docs, clippy::large_enum_variant)] // Built once per plan, and passed by reference.
        pub enum Primitive {
            $($variant($variant),)+
        }

        impl Primitive {
            /// The name used in messages.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)+
                }
            }

            /// The operands that it writes.
            pub fn outputs(&self) -> Vec<&Operand> {
                match self {
                    $(Self::$variant($p) => $written.into_iter().collect(),)+
                }
            }

            /// The operands that it only reads.
            pub fn inputs(&self) -> Vec<&Operand> {
                match self {
                    $(Self::$variant($p) => $read.into_iter().collect(),)+
                }
            }
        }

        $(impl From<$variant> for Primitive {
            fn from(primitive: $variant) -> Self {
                Self::$variant(primitive)
            }
        })+
    };
}

primitives! {
    Map "map": |p| p.outputs.iter(), p.inputs.iter();
    Reduce "reduce": |p| [&p.output], p.inputs.iter();
    Copy "copy": |p| [&p.output], [&p.input];
    Gather "gather": |p| [&p.output], [&p.source, &p.indices];
    Scatter "scatter": |p| [&p.target], [&p.updates, &p.indices];
    Matmul "matmul": |p| [&p.output], [&p.a, &p.b].into_iter().chain(p.epilogue.iter().flat_map(|e| &e.inputs));
    Pack "pack": |p| [&p.output], [&p.input];
    Unpack "unpack": |p| [&p.output], [&p.input].into_iter().chain(&p.columns);
    Normalize "normalize": |p| [&p.output].into_iter().chain(p.residual.as_ref().map(|r| &r.sum)),
        [&p.input].into_iter().chain(p.residual.as_ref().map(|r| &r.addend)).chain(&p.weight).chain(&p.bias);
    Softmax "softmax": |p| [&p.output], [&p.input];
    Rotary "rotary": |p| [&p.output], [&p.input, &p.positions, &p.cos, &p.sin];
    Sample "sample": |p| [&p.output], [&p.logits, &p.temperature, &p.top_k, &p.top_p, &p.seed, &p.step];
    Attention "attention": |p| [&p.output],
        [&p.queries, &p.keys, &p.values].into_iter().chain(&p.lengths).chain(&p.pages).chain(&p.mask);
    CacheWrite "cache write": |p| [&p.cache], [&p.rows, &p.positions].into_iter().chain(&p.pages);
    Sweep "sweep": |p| p.dots.iter().map(|dot| &dot.output).chain(p.map.iter().flat_map(|map| &map.outputs)),
        p.dots.iter().flat_map(|dot| [&dot.left, &dot.right].into_iter().chain(&dot.weight))
            .chain(p.map.iter().flat_map(|map| &map.inputs));
    SparseProduct "sparse product": |p| [&p.output],
        p.matrix.operands().into_iter().chain([&p.dense]).chain(p.epilogue.iter().flat_map(|e| &e.inputs))
            .chain(p.prepared.iter().map(|prepared| &prepared.table));
    SampledProduct "sampled product": |p| [&p.matrix.values], [&p.matrix.offsets, &p.matrix.indices, &p.left, &p.right];
    SparseSoftmax "sparse softmax": |p| [&p.output], p.matrix.operands();
    Diagonal "diagonal": |p| [&p.output], p.matrix.operands();
    SparseSum "sparse sum": |p| p.output.written(), p.terms.iter().flat_map(|t| t.operands()).chain(p.output.read());
    SparseMatmul "sparse matmul": |p| p.output.written(),
        p.a.operands().into_iter().chain(p.b.operands()).chain(p.output.read());
    Convert "convert": |p| p.written(), p.read();
    Arrange "arrange": |p| p.output.operands().into_iter().chain([&p.repeats]).chain(&p.sources),
        p.coordinates.iter().map(|coordinate| coordinate.operand()).chain([&p.values]);
    Expand "expand": |p| [&p.output], [&p.offsets];
    TriangularSolve "triangular solve": |p| [&p.output],
        p.matrix.operands().into_iter().chain([&p.rhs]).chain(p.prepared.iter().map(|prepared| &prepared.table));
    Factorize "incomplete factorisation": |p| [&p.bad_row, &p.output], p.matrix.operands();
    BandedSolve "banded solve": |p| [&p.output], p.diagonals.iter().chain([&p.rhs]);
}

impl Primitive {
    /// Whether there is nothing to do. Back ends are never given such a primitive.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Scatter(scatter) => scatter.updates.is_empty(),
            Self::CacheWrite(write) => write.rows.is_empty(),
            _ => self.outputs()[0].is_empty(),
        }
    }

    /// A packed operand in a role that does not allow one, if there is any.
    pub fn misplaced_packed_operand(&self) -> Option<&Operand> {
        let allowed: &[&Operand] = match self {
            Self::Matmul(p) => &[&p.b],
            Self::Pack(p) => &[&p.output],
            Self::Unpack(p) => &[&p.input],
            Self::Attention(p) => &[&p.keys, &p.values],
            Self::CacheWrite(p) => &[&p.cache],
            _ => &[],
        };
        let mut packed = self.outputs().into_iter().chain(self.inputs()).filter(|operand| operand.is_packed());
        packed.find(|operand| !allowed.iter().any(|role| std::ptr::eq(*role, *operand)))
    }
}
