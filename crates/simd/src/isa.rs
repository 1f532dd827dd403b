//! Instruction sets, and finding out which the processor has.

use std::fmt;

/// An instruction-set level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// Plain Rust, for any processor.
    Scalar,
    /// Arm's 128-bit vectors.
    Neon,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL, and its `bf16` instructions where present.
    Avx512,
}

impl Isa {
    /// Every level, on any architecture.
    pub const ALL: [Self; 4] = [Self::Scalar, Self::Neon, Self::Avx2, Self::Avx512];

    /// The levels that this machine can run, lowest first.
    pub fn available() -> Vec<Self> {
        Self::ALL.into_iter().filter(|isa| isa.is_available()).collect()
    }

    /// Whether this machine can run the level.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        use std::is_x86_feature_detected as has;
        match self {
            Self::Scalar => true,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2") && has!("popcnt"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_available() && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")
            }
            _ => false,
        }
    }

    /// Whether, at this level on this machine, [`Single::dot_pairs`](crate::Single::dot_pairs) and
    /// [`Single::round_pairs`](crate::Single::round_pairs) may be used.
    pub fn has_bf16_pairs(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self == Self::Avx512 && std::is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The name that `POLYKERN_ISA` takes.
    pub fn name(self) -> &'static str {
        ["scalar", "neon", "avx2", "avx512"][self as usize]
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates `$body` with `$S` and `$D` standing for the `f32` and `f64` vectors of an [`Isa`].
#[macro_export]
macro_rules! with_vectors {
    ($isa:expr, $S:ident, $D:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 => $crate::with_vectors!(@ $S = F32x16, $D = F64x8 => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => $crate::with_vectors!(@ $S = F32x8, $D = F64x4 => $body),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => $crate::with_vectors!(@ $S = F32x4, $D = F64x2 => $body),
            _ => $crate::with_vectors!(@ $S = Portable<f32, 4>, $D = Portable<f64, 2> => $body),
        }
    };
    (@ $S:ident = $single:ty, $D:ident = $double:ty => $body:expr) => {{
        use $crate::types::*;
        #[allow(dead_code)]
        type $S = $single;
        #[allow(dead_code)]
        type $D = $double;
        $body
    }};
}

/// Asks for the cache line at `address`, which need not be valid, to be brought into the second-level cache.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults and changes nothing that a program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for what lies a little after `address`, in an array that is read in order, to be brought into the first-level cache.
#[inline(always)]
pub fn prefetch_ahead<T>(address: *const T) {
    prefetch_near(address.wrapping_byte_add(2048));
}

/// As [`prefetch`], into the first-level cache.
#[inline(always)]
pub fn prefetch_near<T>(address: *const T) {
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Orders this thread's [streaming stores](crate::Vector::stream) before what it does next.
#[inline(always)]
pub fn stream_fence() {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
