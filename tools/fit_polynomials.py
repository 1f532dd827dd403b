"""Writes the polynomial coefficients of the vector math functions, as Rust source, to standard output.

    pip install mpmath
    python tools/fit_polynomials.py | rustfmt --edition 2024 > crates/simd/src/math/coefficients.rs

Each polynomial interpolates its function at Chebyshev points, which comes close to the best possible fit.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.dps = 60

# The shift in the variable of the scaled complementary error function. It must match `ERFC_SHIFT` in the Rust source.
ERFC_SHIFT = 2.5
# The width of each piece of the normal distribution's tail. It must match `TAIL_PIECE` in the Rust source.
TAIL_PIECE = 3 / 16
TAIL_TERMS = 7


@dataclass
class Fit:
    name: str
    formula: str
    function: Callable[[Any], Any]
    # The interval and the number of coefficients, by type.
    domains: dict[str, tuple[float, float, int]]


def scaled_erfc(u: Any) -> Any:
    x = ERFC_SHIFT * (1 + u) / (1 - u)
    return mp.exp(x * x) * mp.erfc(x) * (x + ERFC_SHIFT)


def exp2_slope(r: Any) -> Any:
    return mp.expm1(r * mp.ln2) / r if abs(r) > 1e-20 else +mp.ln2


def erfc_variable(x: float) -> float:
    return (x - ERFC_SHIFT) / (x + ERFC_SHIFT)


FITS = [
    Fit(
        "EXP",
        "`(e^r - 1 - r) / r^2` for `|r| <= ln(2) / 2`",
        lambda r: (mp.expm1(r) - r) / r**2 if abs(r) > 1e-20 else mp.mpf(0.5),
        {"f32": (-0.3467, 0.3467, 5), "f64": (-0.3467, 0.3467, 11)},
    ),
    Fit(
        "EXP2",
        "`(2^r - 1) / r` for `|r| <= 1 / 2`",
        exp2_slope,
        {"f32": (-0.5, 0.5, 6), "f64": (-0.5, 0.5, 12)},
    ),
    Fit(
        "ROUGH_EXP2",
        "The same, to 12 bits",
        exp2_slope,
        {"f32": (-0.5, 0.5, 3), "f64": (-0.5, 0.5, 3)},
    ),
    Fit(
        "LOG",
        "`(2 * atanh(s) / s - 2) / z`, where `z = s^2` and `|s| <= 3 - sqrt(8)`",
        lambda z: (
            (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z
            if z > 1e-40
            else mp.mpf(2) / 3
        ),
        {"f32": (0, 0.02944, 3), "f64": (0, 0.02944, 7)},
    ),
    Fit(
        "ERF",
        "`erf(x) / x - 1` in `z = x^2`, for `|x| <= 1`",
        lambda z: (
            (mp.erf(mp.sqrt(z)) / mp.sqrt(z) if z > 1e-40 else 2 / mp.sqrt(mp.pi)) - 1
        ),
        {"f32": (0, 1, 7), "f64": (0, 1, 13)},
    ),
    Fit(
        "ERFC",
        f"`erfc(x) * e^(x^2) * (x + {ERFC_SHIFT})` in `u = (x - {ERFC_SHIFT}) / (x + {ERFC_SHIFT})`, for `x >= 0`",
        scaled_erfc,
        {"f32": (-1, erfc_variable(10.5), 10), "f64": (-1, erfc_variable(28), 24)},
    ),
]


def literal(value: Any, dtype: str) -> str:
    """The shortest decimal that rounds to the same float."""
    code = "f" if dtype == "f32" else "d"
    bits = struct.pack(code, float(value))
    texts = (f"{struct.unpack(code, bits)[0]:.{digits}e}" for digits in range(17))
    return next(text for text in texts if struct.pack(code, float(text)) == bits)


def print_tail_table() -> None:
    def piece(number: int) -> Any:
        reach = [-TAIL_PIECE / 2, TAIL_PIECE / 2]
        return mp.chebyfit(
            lambda d: -mp.ncdf(-(number * TAIL_PIECE + d)), reach, TAIL_TERMS
        )

    print(
        f"\n/// Column `i` is minus the normal distribution's tail beyond `{TAIL_PIECE} * i + d`, in `d`."
    )
    print("#[allow(clippy::approx_constant)]")
    print(f"pub const NORMAL_TAIL: [[f32; 32]; {TAIL_TERMS}] = [")
    for row in zip(*map(piece, range(32)), strict=True):
        print(f"[{', '.join(literal(c, 'f32') for c in row)}],")
    print("];")


def main() -> None:
    print(
        "//! Written by `tools/fit_polynomials.py`. Coefficients run from the highest power down.\n"
    )
    print("/// The polynomials of the math functions, at one precision.")
    print("pub trait Coefficients: Sized + 'static {")
    for fit in FITS:
        print(f"/// {fit.formula}.\nconst {fit.name}: &[Self];")
    print("}")
    for dtype in ("f32", "f64"):
        print(f"\n#[allow(clippy::approx_constant)]\nimpl Coefficients for {dtype} {{")
        for fit in FITS:
            low, high, count = fit.domains[dtype]
            coefficients, error = mp.chebyfit(
                fit.function, [low, high], count, error=True
            )
            print(f"// Within {float(error):.1e}.")
            print(
                f"const {fit.name}: &[Self] = &[{', '.join(literal(c, dtype) for c in coefficients)}];"
            )
        print("}")
    print_tail_table()


if __name__ == "__main__":
    main()
