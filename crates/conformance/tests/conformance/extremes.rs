//! Operands that the reference cannot judge, because its own arithmetic or memory would run out.

use polykern::ops::Normalize;
use polykern::{CpuOptions, Device, ErrorKind, Isa, Operator, Result, View};

#[test]
fn a_norm_in_f64_does_not_depend_on_the_scale_of_its_row() -> Result<()> {
    for isa in Isa::available() {
        let device = Device::cpu_with(CpuOptions { threads: Some(1), isa: Some(isa) })?;
        for norm in [Normalize::rms(0.0), Normalize::layer(0.0)] {
            let scales = [1.0, 2f64.powi(1022), 2f64.powi(600), 2f64.powi(-600), f64::MIN_POSITIVE / 1024.0];
            let rows = scales.map(|scale| [3.0, 1.0, -2.0, 3.0].map(|x| x * scale));
            let results = norm.call(&[&device.tensor(rows.as_flattened(), [5, 4])?.view()])?.to_vec::<f64>()?;
            assert_eq!(results, results[..4].repeat(5), "{norm:?} with {isa}");
        }
        let equal = device.tensor(&[f64::MAX; 4], [4])?;
        assert_eq!(Normalize::layer(1e-5).call(&[&equal])?.to_vec::<f64>()?, [0.0; 4], "{isa}");
    }
    Ok(())
}

#[test]
fn attention_over_a_head_wider_than_memory_is_an_error() -> Result<()> {
    let wide = View::scalar(&1.0f32).broadcast([1, isize::MAX as usize / 4])?;
    let error = polykern::attention(&wide, &wide, &View::new(&[1.0f32], [1, 1])?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    Ok(())
}
