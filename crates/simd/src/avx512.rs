//! AVX-512.

use std::arch::asm;
use std::arch::x86_64::*;

use crate::vector::{Single, Vector, intrinsics, operators};

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const SUBNORMAL: i32 = 1 << 5;
const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
fn enable<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The mask of the first `count` lanes.
#[inline(always)]
fn first(count: usize) -> u16 {
    (1u32.wrapping_shl(count as u32) - 1) as u16
}

/// 16 lanes of `f32`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x16(__m512);

operators! {
    F32x16, |a, b|
    Add add _mm512_add_ps(a, b);
    Sub sub _mm512_sub_ps(a, b);
    Mul mul _mm512_mul_ps(a, b);
    Div div _mm512_div_ps(a, b);
    BitAnd bitand _mm512_and_ps(a, b);
    BitOr bitor _mm512_or_ps(a, b);
    BitXor bitxor _mm512_xor_ps(a, b);
}

impl Vector for F32x16 {
    type Elem = f32;
    type Mask = __mmask16;
    const REGISTERS: usize = 32;
    const FREE_MASKS: bool = true;
    const LOOKS_UP: bool = true;

    #[inline(always)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { enable(body) }
    }

    intrinsics! {
        unsafe fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn at_least(self, low: Self) -> Self { Self(_mm512_max_ps(low.0, self.0)) }
        fn at_most(self, high: Self) -> Self { Self(_mm512_min_ps(high.0, self.0)) }
        unsafe fn stream(self, to: *mut f32) { _mm512_stream_ps(to, self.0) }
        fn shift_left(self, bits: u32) -> Self {
            Self(_mm512_castsi512_ps(_mm512_sll_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(_mm512_castsi512_ps(_mm512_srl_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn swap_pairs(self) -> Self { Self(_mm512_permute_ps::<0b1011_0001>(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_ps::<DOWN>(self.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_ps::<NEAREST>(self.0)) }
        fn lt(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn eq(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn mask_bits(self, mask: __mmask16) -> u32 { mask.into() }
        fn select(self, mask: __mmask16, other: Self) -> Self { Self(_mm512_mask_blend_ps(mask, other.0, self.0)) }
        fn first_or(self, count: usize, other: Self) -> Self { self.select(first(count) as _, other) }
        fn scale(self, exponent: Self) -> Self { Self(_mm512_scalef_ps(self.0, exponent.0)) }
        fn look_up(self, table: &[f32; 32]) -> Self {
            let (low, high) = (Self::load(table.as_ptr()), Self::load(table[16..].as_ptr()));
            Self(_mm512_permutex2var_ps(low.0, _mm512_castps_si512(self.0), high.0))
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn highest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0)))
        }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            Self(_mm512_maskz_loadu_ps(first(count) as _, from))
        }
        unsafe fn load_where(from: *const f32, bits: u32) -> Self { Self(_mm512_maskz_loadu_ps(bits as _, from)) }
        unsafe fn store_first(self, to: *mut f32, count: usize) { _mm512_mask_storeu_ps(to, first(count) as _, self.0) }
    }
}

/// 8 lanes of `f64`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F64x8(__m512d);

operators! {
    F64x8, |a, b|
    Add add _mm512_add_pd(a, b);
    Sub sub _mm512_sub_pd(a, b);
    Mul mul _mm512_mul_pd(a, b);
    Div div _mm512_div_pd(a, b);
    BitAnd bitand _mm512_and_pd(a, b);
    BitOr bitor _mm512_or_pd(a, b);
    BitXor bitxor _mm512_xor_pd(a, b);
}

impl Vector for F64x8 {
    type Elem = f64;
    type Mask = __mmask8;
    const REGISTERS: usize = 32;
    const FREE_MASKS: bool = true;

    #[inline(always)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { enable(body) }
    }

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(_mm512_set1_pd(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_pd(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_pd(self.0)) }
        fn at_least(self, low: Self) -> Self { Self(_mm512_max_pd(low.0, self.0)) }
        fn at_most(self, high: Self) -> Self { Self(_mm512_min_pd(high.0, self.0)) }
        unsafe fn stream(self, to: *mut f64) { _mm512_stream_pd(to, self.0) }
        fn shift_left(self, bits: u32) -> Self {
            Self(_mm512_castsi512_pd(_mm512_sll_epi64(_mm512_castpd_si512(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(_mm512_castsi512_pd(_mm512_srl_epi64(_mm512_castpd_si512(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn swap_pairs(self) -> Self { Self(_mm512_permute_pd::<0b0101_0101>(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_pd::<DOWN>(self.0)) }
        fn round(self) -> Self { Self(_mm512_roundscale_pd::<NEAREST>(self.0)) }
        fn lt(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn eq(self, other: Self) -> __mmask8 { _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn mask_bits(self, mask: __mmask8) -> u32 { mask.into() }
        fn select(self, mask: __mmask8, other: Self) -> Self { Self(_mm512_mask_blend_pd(mask, other.0, self.0)) }
        fn first_or(self, count: usize, other: Self) -> Self { self.select(first(count) as _, other) }
        fn scale(self, exponent: Self) -> Self { Self(_mm512_scalef_pd(self.0, exponent.0)) }
        fn sum(self) -> f64 { _mm512_reduce_add_pd(self.0) }
        fn highest(self) -> f64 { _mm512_reduce_max_pd(self.0) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
            let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
            (Self(_mm512_permutex2var_pd(self.0, low, other.0)), Self(_mm512_permutex2var_pd(self.0, high, other.0)))
        }
        unsafe fn load_first(from: *const f64, count: usize) -> Self {
            Self(_mm512_maskz_loadu_pd(first(count) as _, from))
        }
        unsafe fn load_where(from: *const f64, bits: u32) -> Self { Self(_mm512_maskz_loadu_pd(bits as _, from)) }
        unsafe fn store_first(self, to: *mut f64, count: usize) { _mm512_mask_storeu_pd(to, first(count) as _, self.0) }
    }
}

impl Single for F32x16 {
    type Halves = __m256i;

    intrinsics! {
        unsafe fn from_f16(halves: __m256i) -> Self { Self(_mm512_cvtph_ps(halves)) }
        unsafe fn from_bf16(halves: __m256i) -> Self {
            Self(_mm512_castsi512_ps(_mm512_cvtepu16_epi32(halves))).shift_left(16)
        }
        fn to_f16(self) -> __m256i { _mm512_cvtps_ph::<NEAREST>(self.0) }
        fn upper_halves(self) -> __m256i { _mm512_cvtepi32_epi16(_mm512_castps_si512(self.shift_right(16).0)) }
        fn add_bits(self, other: Self) -> Self {
            Self(_mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(self.0), _mm512_castps_si512(other.0))))
        }
        unsafe fn load_halves(from: *const u16, count: usize) -> __m256i {
            _mm256_maskz_loadu_epi16(first(count), from.cast())
        }
        unsafe fn store_halves(halves: __m256i, to: *mut u16, count: usize) {
            _mm256_mask_storeu_epi16(to.cast(), first(count), halves)
        }
        fn has_subnormal(self) -> bool { _mm512_fpclass_ps_mask::<SUBNORMAL>(self.0) != 0 }
        unsafe fn dot_pairs(self, a: Self, b: Self) -> Self { Self(dot_pairs(self.0, a.0, b.0)) }
        unsafe fn round_pairs(self, next: Self) -> Self { Self(round_pairs(self.0, next.0)) }
    }
}

// These two are assembly because their intrinsics would need a second copy of every kernel, compiled with one more
// feature, to be inlined.

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn dot_pairs(mut sums: __m512, a: __m512, b: __m512) -> __m512 {
    // SAFETY: the caller vouches for the instruction, which touches only these registers.
    unsafe {
        asm!("vdpbf16ps {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn round_pairs(low: __m512, high: __m512) -> __m512 {
    let pairs;
    // SAFETY: as in `dot_pairs`.
    unsafe {
        asm!("vcvtne2ps2bf16 {}, {}, {}", lateout(zmm_reg) pairs, in(zmm_reg) high, in(zmm_reg) low,
            options(pure, nomem, nostack, preserves_flags));
    }
    pairs
}
