//! What goes to cuBLASLt. The conformance cases check the results.

use polykern::DType::{self, *};
use polykern::ops::{Attention, Matmul};
use polykern::{Desc, Device, Expr, MathMode, Operator, Result, f16};
use polykern_conformance::cases;

use super::{Setup, counts, multiples, ramp};
use crate::gate;

/// The names of the steps of a plan, as in `cuBLASLt, map`.
fn steps(operator: impl Operator, inputs: &[(DType, &[usize])]) -> Result<String> {
    let descs = inputs.iter().map(|&(dtype, shape)| Desc::new(dtype, shape)).collect::<Result<Vec<_>>>()?;
    let explanation = operator.plan(&Device::open("cuda")?, &Vec::from_iter(&descs))?.explain();
    let names = explanation.lines().nth(1).unwrap().split("; then ").map(|step| step.split(':').next().unwrap().trim());
    Ok(Vec::from_iter(names).join(", "))
}

#[test]
fn matmul_goes_to_cublaslt_unless_it_has_few_rows_or_cannot_be_expressed() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().run(|| {
        let of = |matmul, [a, b]: [DType; 2], rows| steps(matmul, &[(a, &[rows, 32]), (b, &[32, 16])]);
        for dtype in [BF16, F16, F32, F64] {
            assert_eq!(of(Matmul::new(), [dtype; 2], 9)?, "cuBLASLt");
        }
        assert_eq!(of(Matmul::new().then(|x: Expr| x.relu()), [BF16; 2], 9)?, "cuBLASLt, map");
        assert_eq!(of(Matmul::new(), [F32; 2], 8)?, "matmul");
        assert_eq!(of(Matmul::new(), [F32, BF16], 9)?, "matmul");
        assert_eq!(of(Matmul::new().mode(MathMode::Strict), [BF16; 2], 9)?, "matmul");
        Ok(())
    });
}

#[test]
fn a_product_is_replayed_in_a_graph() {
    Setup::new().run(|| {
        let device = Device::open("cuda:1")?;
        let (a, b) = (ramp(&device, 9)?.into_shape([9, 1])?, device.tensor(&[3f32], [1, 1])?);
        let (stream, mut product) = (device.stream()?, device.zeros(F32, [9, 1])?);
        stream.record(|stream| Matmul::new().run(stream, &mut [&mut product], &[&a, &b]))?.replay(&stream)?;
        assert_eq!(product.to_vec::<f32>()?, multiples(3.0, 9));
        assert_eq!((counts().graphs, counts().products), (1, 1));
        Ok(())
    });
}

#[test]
fn prefill_attention_in_16_bits_is_decomposed_in_a_bounded_workspace() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().run(|| {
        let of = |dtype, tokens| steps(Attention::new().causal(), &[(dtype, &[1, 4, tokens, 64][..]); 3]);
        let block = "cuBLASLt, attention weights, cuBLASLt, attention quotient, ";
        assert_eq!(of(BF16, 128)?, format!("{block}attention"));
        assert_eq!(of(F16, 200)?, format!("{block}{block}attention"));
        assert_eq!([of(BF16, 15)?, of(F32, 128)?], ["attention"; 2]);

        // All the scores would take 32 GiB.
        let long = Desc::new(BF16, [1, 32, 16384, 128])?;
        let explanation = Attention::new().plan(&Device::open("cuda")?, &[&long; 3])?.explain();
        let workspace = explanation.split("workspace ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        assert!(explanation.contains("cuBLASLt") && workspace.is_some_and(|bytes: usize| bytes < 257 << 20));
        Ok(())
    });
}

#[test]
fn hidden_nans_have_no_effect_on_decomposed_attention() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().run(|| {
        let (device, mut checked) = (Device::open("cuda")?, 0);
        let starts = ["bf16", "f16"].map(|dtype| format!("attention/{dtype}/contiguous/1x2x70x"));
        for case in cases().iter().filter(|case| starts.iter().any(|start| case.name().starts_with(start))) {
            let before = counts().products;
            case.check(&device).unwrap_or_else(|failure| panic!("{case:?}: {failure}"));
            assert!(counts().products > before, "{case:?} did not use cuBLASLt");
            checked += usize::from(case.name().contains("/nan"));
        }
        assert!(checked > 0);
        Ok(())
    });
}

/// With queries of zero each weight is 1, and sums of small integers are exact, so the two ways must agree exactly.
#[test]
fn blocks_of_sequences_and_tokens_give_what_the_portable_kernel_does() {
    if !gate::runs_slow_proofs() {
        return;
    }
    Setup::new().run(|| {
        let (device, [batch, heads, tokens, capacity, width]) = (Device::open("cuda")?, [9, 2, 130, 141, 3]);
        let numbers = (0..batch * capacity * width).map(|i| f16::from_f32((i * i % 17) as f32));
        let cache = device.tensor(&Vec::from_iter(numbers), [batch, 1, capacity, width])?;
        let queries = device.zeros(F16, [batch, heads, tokens, width])?;
        let lengths = device.tensor(&[141, 0, 1, 129, 130, 131, 12, 140, 135], [batch])?;
        let seen = Vec::from_iter((0..batch * heads * tokens * capacity).map(|i| i % 11 != 0));
        let mask = device.tensor(&seen, [batch, heads, tokens, capacity])?;

        let attention = |mode| Attention::new().causal().lengths().mask().mode(mode);
        let run = |mode| attention(mode).call(&[&queries, &cache, &cache, &lengths, &mask])?.to_vec::<f16>();
        let portable = run(MathMode::Strict)?;
        assert_eq!(counts().products, 0);
        assert!(run(MathMode::Fast)? == portable && counts().products >= 8);
        Ok(())
    });
}
