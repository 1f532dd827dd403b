//! Holds each math function to its documented bound, on every instruction set that the machine has.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use polykern_simd::{Float, Isa, Vector, math, with_vectors};

#[derive(Clone, Copy, Debug)]
enum Function {
    Exp,
    Exp2,
    RoughExp2,
    Log,
    Tanh,
    Erf,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
}

use Function::*;

impl Function {
    fn bound<T: Float>(self, x: f64) -> f64 {
        match self {
            Exp | Exp2 | Log => 2.0,
            RoughExp2 => (1u64 << (T::FRACTION_BITS - 11)) as f64,
            Tanh | Erf | Sigmoid => 4.0,
            Silu => 5.0,
            Gelu => 10.0,
            GeluTanh => 7.0 + 5.0 * (-gelu_tanh_argument(x)).clamp(0.0, 1e3),
        }
    }

    fn exact(self, x: f64) -> f64 {
        match self {
            Silu | Gelu | GeluTanh if x == f64::NEG_INFINITY => 0.0,
            Exp => libm::exp(x),
            Exp2 | RoughExp2 => libm::exp2(-x.abs()),
            Log => libm::log(x),
            Tanh => libm::tanh(x),
            Erf => libm::erf(x),
            Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
            Silu => x / (1.0 + libm::exp(-x)),
            GeluTanh => x / (1.0 + libm::exp(-gelu_tanh_argument(x))),
            Gelu if x.abs() > 50.0 => x.max(0.0),
            Gelu => {
                // erfc magnifies the rounding of its argument, so that is corrected to first order.
                let z = -x * FRAC_1_SQRT_2;
                let lost = libm::fma(-x, FRAC_1_SQRT_2, -z) + x * 4.833_646_656_726_457e-17;
                0.5 * x * (libm::erfc(z) - lost * FRAC_2_SQRT_PI * libm::exp(-z * z))
            }
        }
    }

    fn apply<V: Vector>(self, values: &mut [V::Elem]) {
        // SAFETY: only available instruction sets are tested, and each chunk is one whole vector.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for chunk in values.chunks_exact_mut(V::LANES) {
                        let x = V::load(chunk.as_ptr());
                        let y = match self {
                            Exp => math::exp(x),
                            Exp2 => math::exp2_of_negative(x.abs().neg()),
                            RoughExp2 => math::rough_exp2_of_negative(x.abs().neg()),
                            Log => math::log(x),
                            Tanh => math::tanh(x),
                            Erf => math::erf(x),
                            Sigmoid => math::sigmoid(x),
                            Silu => math::silu(x),
                            Gelu => math::gelu(x),
                            GeluTanh => math::gelu_tanh(x),
                        };
                        y.store(chunk.as_mut_ptr());
                    }
                },
            );
        }
    }
}

fn gelu_tanh_argument(x: f64) -> f64 {
    SQRT_2 * FRAC_2_SQRT_PI * (x + 0.044715 * x * x * x)
}

/// The largest error on `inputs`, as a share of the bound. It panics if that exceeds 1.
fn check<V: Vector>(function: Function, inputs: &[V::Elem]) -> f64 {
    let mut outputs = inputs.to_vec();
    function.apply::<V>(&mut outputs);
    let smallest = if size_of::<V::Elem>() == 4 { 1e-35 } else { 1e-300 };
    let shares = inputs.iter().zip(outputs).map(|(&x, y)| {
        let (x, y): (f64, f64) = (x.into(), y.into());
        let exact = function.exact(x);
        let ulp = libm::ldexp(1.0, libm::ilogb(exact).saturating_sub(V::Elem::FRACTION_BITS as i32));
        let allowed = if exact.abs() < smallest { smallest } else { function.bound::<V::Elem>(x) * ulp };
        let same = V::Elem::of(exact).into() == y || (exact.is_nan() && y.is_nan());
        let share = if same { 0.0 } else { (y - exact).abs() / allowed };
        assert!(share <= 1.0, "{function:?}({x:e}) in {}: {y:e}, not {exact:e}", std::any::type_name::<V>());
        share
    });
    shares.fold(0.0, f64::max)
}

/// Edge values, then any bit patterns, then the ranges in which the functions change.
fn inputs<T: Float>() -> Vec<T> {
    let edges =
        [0.0, 1.0, 1e-40, 1e-310, 88.7, 88.73, 103.9, 709.7, 709.8, 745.0, 3e38, f64::MAX, f64::INFINITY, f64::NAN];
    let mut random = fastrand::Rng::with_seed(1);
    let mut inputs: Vec<T> = edges.into_iter().flat_map(|x| [T::of(x), T::of(-x)]).collect();
    inputs.extend((0..20_000).map(|_| T::from_bits(random.u64(..))));
    for reach in [1.0, 4.0, 16.0, 110.0, 750.0] {
        inputs.extend((0..16_000).map(|_| T::of((random.f64() * 2.0 - 1.0) * reach)));
    }
    inputs.truncate(inputs.len() / 16 * 16);
    inputs
}

const FUNCTIONS: [Function; 10] = [Exp, Exp2, RoughExp2, Log, Tanh, Erf, Sigmoid, Silu, Gelu, GeluTanh];

#[test]
fn sampled_values_are_within_bounds() {
    let (singles, doubles) = (inputs::<f32>(), inputs::<f64>());
    for isa in Isa::available() {
        for function in FUNCTIONS {
            let shares = with_vectors!(isa, S, D => (check::<S>(function, &singles), check::<D>(function, &doubles)));
            println!("{isa} {function:?}: {shares:.2?} of the bound");
        }
    }
}

#[test]
#[ignore = "takes many minutes"]
fn every_f32_is_within_bounds() {
    let isa = Isa::available().pop().unwrap();
    for function in FUNCTIONS {
        let shares = (0..1u32 << 16).map(|upper| {
            let inputs: Vec<_> = (0..1 << 16).map(|lower| f32::from_bits(upper << 16 | lower)).collect();
            with_vectors!(isa, S, D => check::<S>(function, &inputs))
        });
        println!("{isa} {function:?}: {:.2} of the bound", shares.fold(0.0, f64::max));
    }
}
