//! AVX2, with FMA and F16C.

use std::arch::x86_64::*;

use crate::vector::{Single, Vector, intrinsics, operators};

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,popcnt")]
fn enable<R>(body: impl FnOnce() -> R) -> R {
    body()
}

intrinsics! {
    unsafe fn first_words(count: usize) -> __m256i {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }
}

/// 8 lanes of `f32`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x8(__m256);

operators! {
    F32x8, |a, b|
    Add add _mm256_add_ps(a, b);
    Sub sub _mm256_sub_ps(a, b);
    Mul mul _mm256_mul_ps(a, b);
    Div div _mm256_div_ps(a, b);
    BitAnd bitand _mm256_and_ps(a, b);
    BitOr bitor _mm256_or_ps(a, b);
    BitXor bitxor _mm256_xor_ps(a, b);
}

impl Vector for F32x8 {
    type Elem = f32;
    type Mask = __m256;
    const REGISTERS: usize = 16;

    #[inline(always)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { enable(body) }
    }

    intrinsics! {
        unsafe fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn at_least(self, low: Self) -> Self { Self(_mm256_max_ps(low.0, self.0)) }
        fn at_most(self, high: Self) -> Self { Self(_mm256_min_ps(high.0, self.0)) }
        unsafe fn stream(self, to: *mut f32) { _mm256_stream_ps(to, self.0) }
        fn shift_left(self, bits: u32) -> Self {
            Self(_mm256_castsi256_ps(_mm256_sll_epi32(_mm256_castps_si256(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(_mm256_castsi256_ps(_mm256_srl_epi32(_mm256_castps_si256(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn swap_pairs(self) -> Self { Self(_mm256_permute_ps::<0b1011_0001>(self.0)) }
        fn floor(self) -> Self { Self(_mm256_floor_ps(self.0)) }
        fn round(self) -> Self { Self(_mm256_round_ps::<NEAREST>(self.0)) }
        fn lt(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn eq(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0) }
        fn mask_bits(self, mask: __m256) -> u32 { _mm256_movemask_ps(mask) as u32 }
        fn select(self, mask: __m256, other: Self) -> Self { Self(_mm256_blendv_ps(other.0, self.0, mask)) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            Self(_mm256_maskload_ps(from, first_words(count)))
        }
        unsafe fn load_where(from: *const f32, bits: u32) -> Self {
            let to_sign = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
            Self(_mm256_maskload_ps(from, _mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), to_sign)))
        }
        unsafe fn store_first(self, to: *mut f32, count: usize) { _mm256_maskstore_ps(to, first_words(count), self.0) }
    }
}

/// 4 lanes of `f64`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F64x4(__m256d);

operators! {
    F64x4, |a, b|
    Add add _mm256_add_pd(a, b);
    Sub sub _mm256_sub_pd(a, b);
    Mul mul _mm256_mul_pd(a, b);
    Div div _mm256_div_pd(a, b);
    BitAnd bitand _mm256_and_pd(a, b);
    BitOr bitor _mm256_or_pd(a, b);
    BitXor bitxor _mm256_xor_pd(a, b);
}

impl Vector for F64x4 {
    type Elem = f64;
    type Mask = __m256d;
    const REGISTERS: usize = 16;

    #[inline(always)]
    unsafe fn enable<R>(body: impl FnOnce() -> R) -> R {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { enable(body) }
    }

    intrinsics! {
        unsafe fn splat(value: f64) -> Self { Self(_mm256_set1_pd(value)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_pd(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_pd(self.0)) }
        fn at_least(self, low: Self) -> Self { Self(_mm256_max_pd(low.0, self.0)) }
        fn at_most(self, high: Self) -> Self { Self(_mm256_min_pd(high.0, self.0)) }
        unsafe fn stream(self, to: *mut f64) { _mm256_stream_pd(to, self.0) }
        fn shift_left(self, bits: u32) -> Self {
            Self(_mm256_castsi256_pd(_mm256_sll_epi64(_mm256_castpd_si256(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn shift_right(self, bits: u32) -> Self {
            Self(_mm256_castsi256_pd(_mm256_srl_epi64(_mm256_castpd_si256(self.0), _mm_cvtsi32_si128(bits as i32))))
        }
        fn swap_pairs(self) -> Self { Self(_mm256_permute_pd::<0b0101>(self.0)) }
        fn floor(self) -> Self { Self(_mm256_floor_pd(self.0)) }
        fn round(self) -> Self { Self(_mm256_round_pd::<NEAREST>(self.0)) }
        fn lt(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0) }
        fn eq(self, other: Self) -> __m256d { _mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0) }
        fn mask_bits(self, mask: __m256d) -> u32 { _mm256_movemask_pd(mask) as u32 }
        fn select(self, mask: __m256d, other: Self) -> Self { Self(_mm256_blendv_pd(other.0, self.0, mask)) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_pd(self.0, other.0), _mm256_unpackhi_pd(self.0, other.0));
            (Self(_mm256_permute2f128_pd::<0x20>(low, high)), Self(_mm256_permute2f128_pd::<0x31>(low, high)))
        }
        unsafe fn load_first(from: *const f64, count: usize) -> Self {
            Self(_mm256_maskload_pd(from, first_words(2 * count)))
        }
        unsafe fn load_where(from: *const f64, bits: u32) -> Self {
            let to_sign = _mm256_setr_epi32(31, 31, 30, 30, 29, 29, 28, 28);
            Self(_mm256_maskload_pd(from, _mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), to_sign)))
        }
        unsafe fn store_first(self, to: *mut f64, count: usize) { _mm256_maskstore_pd(to, first_words(2 * count), self.0) }
    }
}

impl Single for F32x8 {
    type Halves = __m128i;

    intrinsics! {
        unsafe fn from_f16(halves: __m128i) -> Self { Self(_mm256_cvtph_ps(halves)) }
        unsafe fn from_bf16(halves: __m128i) -> Self {
            Self(_mm256_castsi256_ps(_mm256_cvtepu16_epi32(halves))).shift_left(16)
        }
        fn to_f16(self) -> __m128i { _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0) }
        fn upper_halves(self) -> __m128i {
            let lowered = _mm256_castps_si256(self.shift_right(16).0);
            _mm_packus_epi32(_mm256_castsi256_si128(lowered), _mm256_extracti128_si256::<1>(lowered))
        }
        fn add_bits(self, other: Self) -> Self {
            Self(_mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(self.0), _mm256_castps_si256(other.0))))
        }
    }
}
