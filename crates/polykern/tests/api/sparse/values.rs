//! Operations that keep the pattern.

use polykern::DType::*;
use polykern::sparse::Format;
use polykern::{Complex64, Expr, Result};

use super::everywhere;
use crate::support::plain::{Plain, numbers, seeded_numbers, tensor};
use crate::support::{assert_close, on_each_kind_of_device};

#[test]
fn rows_and_columns_are_summed_and_scaled() -> Result<()> {
    everywhere(|device, dtype| {
        let (plain, factors) = (Plain::seeded(1, dtype, [12, 18], 3), seeded_numbers(2, dtype, 18));
        let [by_row, by_column] = [12, 18].map(|len| tensor(device, dtype, &factors[..len], &[len]).unwrap());
        for matrix in plain.forms(device, dtype)? {
            assert_eq!(numbers(&matrix.row_sums()?)?, plain.dot(&[Complex64::ONE; 18]));
            assert_eq!(numbers(&matrix.column_sums()?)?, plain.t().dot(&[Complex64::ONE; 12]));
            assert_eq!(numbers(&matrix.diagonal()?)?, Vec::from_iter((0..12).map(|i| plain.get([i, i]))));
            plain.map(|_, value| value * -0.5).assert_is(&matrix.scale(-0.5)?);
            plain.map(|[i, _], value| value * factors[i]).assert_is(&matrix.scale_rows(&by_row)?);
            let scaled = matrix.scale_columns(&by_column)?;
            plain.map(|[_, j], value| value * factors[j]).assert_is(&scaled);
            let keeps_format = matches!(matrix.format(), Format::Csc | Format::Bsr(_));
            assert_eq!(scaled.format(), if keeps_format { matrix.format() } else { Format::Csr });
        }
        Ok(())
    })
}

#[test]
fn a_map_sees_each_stored_element_once() -> Result<()> {
    everywhere(|device, dtype| {
        let plain = Plain::seeded(3, dtype, [6, 12], 3);
        for matrix in plain.unblocked_forms(device, dtype)? {
            plain.map(|_, value| value * value + 1.0).assert_is(&matrix.map(|x| &x * &x + 1)?);
            let (real, ones) = (matrix.map(|x| x.real())?, matrix.map(|_| Expr::from(1))?);
            plain.map(|_, value| value.re).assert_is(&real);
            plain.map(|_, _| 1.0).assert_is(&ones);
            assert_eq!([real.dtype(), ones.dtype()], [dtype.real(), dtype]);
        }
        Ok(())
    })
}

#[test]
fn a_sampled_product_is_the_dense_one_where_there_are_entries() -> Result<()> {
    everywhere(|device, dtype| {
        let (left, right) = (Plain::seeded(4, dtype, [12, 5], 1), Plain::seeded(5, dtype, [5, 18], 1));
        let (full, factors) = (left.times(&right), [left.tensor(device, dtype)?, right.tensor(device, dtype)?]);
        for matrix in Plain::seeded(6, dtype, [12, 18], 5).forms(device, dtype)? {
            let stored = Plain::stored_in(&matrix)?;
            stored.map(|at, _| full.get(at)).assert_is(&matrix.sample(&factors[0], &factors[1])?);
            let blended = matrix.t().sample_with(&factors[1].t(), &factors[0].t(), |product, own| product - own * 2)?;
            stored.map(|at, own| full.get(at) - 2.0 * own).t().assert_is(&blended);
        }
        Ok(())
    })
}

#[test]
fn softmax_shares_each_row_among_its_stored_elements() -> Result<()> {
    on_each_kind_of_device(|device| {
        let plain = Plain::seeded(7, F32, [12, 6], 4).map(|[i, _], score| score + 1000.0 * i as f64);
        for matrix in plain.forms(device, F32)? {
            let scores = Plain::stored_in(&matrix)?;
            let row = |i: usize| scores.entries.range([i, 0]..[i + 1, 0]).map(|(_, score)| score.re);
            let shares = scores.map(|[i, _], own| row(i).map(|score| (score - own.re).exp()).sum::<f64>().recip());
            let expected = Vec::from_iter(shares.dense().iter().map(|share| share.re));
            assert_close(&matrix.softmax()?.to_dense()?, &[12, 6], &expected);
        }
        Ok(())
    })
}
