//! NEON, which every AArch64 processor has.

use std::arch::aarch64::*;
use std::arch::asm;

use crate::vector::{Single, Vector, intrinsics, operators};

/// 4 lanes of `f32`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x4(float32x4_t);

operators! {
    F32x4, |a, b|
    Add add vaddq_f32(a, b);
    Sub sub vsubq_f32(a, b);
    Mul mul vmulq_f32(a, b);
    Div div vdivq_f32(a, b);
    BitAnd bitand vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
    BitOr bitor vreinterpretq_f32_u32(vorrq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
    BitXor bitxor vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}

impl Vector for F32x4 {
    type Elem = f32;
    type Mask = uint32x4_t;
    const REGISTERS: usize = 32;

    #[inline(never)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        unsafe fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f32(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn max(self, other: Self) -> Self { Self(vmaxq_f32(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(vminq_f32(self.0, other.0)) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
        fn highest(self) -> f32 { vmaxvq_f32(self.0) }
        fn lt(self, other: Self) -> Self::Mask { vcltq_f32(self.0, other.0) }
        fn eq(self, other: Self) -> Self::Mask { vceqq_f32(self.0, other.0) }
        fn mask_bits(self, mask: Self::Mask) -> u32 { vaddvq_u32(vandq_u32(mask, vld1q_u32([1, 2, 4, 8].as_ptr()))) }
        fn select(self, mask: Self::Mask, other: Self) -> Self { Self(vbslq_f32(mask, self.0, other.0)) }
        fn shift_left(self, bits: u32) -> Self {
            Self(vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(self.0), vdupq_n_s32(bits as i32))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(self.0), vdupq_n_s32(-(bits as i32)))))
        }
        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)))
        }
        fn swap_pairs(self) -> Self { Self(vrev64q_f32(self.0)) }
    }
}

/// 2 lanes of `f64`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F64x2(float64x2_t);

operators! {
    F64x2, |a, b|
    Add add vaddq_f64(a, b);
    Sub sub vsubq_f64(a, b);
    Mul mul vmulq_f64(a, b);
    Div div vdivq_f64(a, b);
    BitAnd bitand vreinterpretq_f64_u64(vandq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
    BitOr bitor vreinterpretq_f64_u64(vorrq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
    BitXor bitxor vreinterpretq_f64_u64(veorq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
}

impl Vector for F64x2 {
    type Elem = f64;
    type Mask = uint64x2_t;
    const REGISTERS: usize = 32;

    #[inline(never)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(vdupq_n_f64(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f64(addend.0, self.0, factor.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f64(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f64(self.0)) }
        fn round(self) -> Self { Self(vrndnq_f64(self.0)) }
        fn max(self, other: Self) -> Self { Self(vmaxq_f64(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(vminq_f64(self.0, other.0)) }
        fn sum(self) -> f64 { vaddvq_f64(self.0) }
        fn highest(self) -> f64 { vmaxvq_f64(self.0) }
        fn lt(self, other: Self) -> Self::Mask { vcltq_f64(self.0, other.0) }
        fn eq(self, other: Self) -> Self::Mask { vceqq_f64(self.0, other.0) }
        fn mask_bits(self, mask: Self::Mask) -> u32 { vaddvq_u64(vandq_u64(mask, vld1q_u64([1, 2].as_ptr()))) as u32 }
        fn select(self, mask: Self::Mask, other: Self) -> Self { Self(vbslq_f64(mask, self.0, other.0)) }
        fn shift_left(self, bits: u32) -> Self {
            Self(vreinterpretq_f64_u64(vshlq_u64(vreinterpretq_u64_f64(self.0), vdupq_n_s64(bits as i64))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(vreinterpretq_f64_u64(vshlq_u64(vreinterpretq_u64_f64(self.0), vdupq_n_s64(-(bits as i64)))))
        }
        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f64(self.0, other.0)), Self(vzip2q_f64(self.0, other.0)))
        }
        fn swap_pairs(self) -> Self { Self(vextq_f64::<1>(self.0, self.0)) }
    }
}

impl Single for F32x4 {
    type Halves = uint16x4_t;

    intrinsics! {
        unsafe fn from_f16(halves: uint16x4_t) -> Self {
            let wide;
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) halves, options(pure, nomem, nostack));
            Self(wide)
        }
        fn to_f16(self) -> uint16x4_t {
            let halves;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) halves, in(vreg) self.0, options(pure, nomem, nostack));
            halves
        }
        unsafe fn from_bf16(halves: uint16x4_t) -> Self { Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(halves))) }
        fn upper_halves(self) -> uint16x4_t { vshrn_n_u32::<16>(vreinterpretq_u32_f32(self.0)) }
        fn add_bits(self, other: Self) -> Self {
            Self(vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(self.0), vreinterpretq_u32_f32(other.0))))
        }
    }
}
