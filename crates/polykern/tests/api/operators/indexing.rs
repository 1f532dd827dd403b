use polykern::{DType, Result, View, bf16};

use crate::support::{assert_close, assert_holds, on_each_device, seeded, vector};

const TABLE: [i32; 6] = [0, 1, 2, 10, 11, 12];

#[test]
fn take_puts_the_axes_of_the_indices_in_place_of_the_axis() -> Result<()> {
    on_each_device(|device| {
        let table = device.tensor(&TABLE, [2, 3])?;
        assert_holds(
            &polykern::take(&table, &vector(device, &[1u8, 1, 0])?, 0)?,
            &[3, 3],
            &[10, 11, 12, 10, 11, 12, 0, 1, 2],
        );
        let square = device.tensor(&[2i64, 0, 1, 1], [2, 2])?;
        assert_holds(&polykern::take(&table, &square, -1)?, &[2, 2, 2], &[2, 0, 1, 1, 12, 10, 11, 11]);
        assert_holds(&polykern::take(&table, &View::scalar(&2u32), 1)?, &[2], &[2, 12]);
        let cube = table.unsqueeze(2)?.broadcast([2, 3, 2])?;
        assert_holds(&polykern::take(&cube, &square.slice(0, ..1)?, 1)?, &[2, 1, 2, 2], &[2, 2, 0, 0, 12, 12, 10, 10]);
        Ok(())
    })
}

#[test]
fn gather_picks_single_elements() -> Result<()> {
    on_each_device(|device| {
        let table = device.tensor(&TABLE, [2, 3])?;
        assert_holds(&polykern::gather(&table, &device.tensor(&[2, 0, 1, 1], [2, 2])?, 1)?, &[2, 2], &[2, 0, 11, 11]);
        assert_holds(&polykern::gather(&table, &device.tensor(&[1, 0, 1], [1, 3])?, 0)?, &[1, 3], &[10, 1, 12]);
        assert_holds(&polykern::gather(&table, &device.tensor(&[2], [1, 1])?, 1)?, &[2, 1], &[2, 12]);
        Ok(())
    })
}

#[test]
fn packed_weights_serve_as_an_embedding_table() -> Result<()> {
    on_each_device(|device| {
        let (table, values) = seeded(device, 1, &[37, 5])?;
        let (head, tokens) = (device.pack(&table.t())?, device.tensor(&[36u32, 0, 17, 17], [2, 2])?);
        let rows = |tokens: [usize; 4]| tokens.map(|token| &values[token * 5..][..5]).concat();
        assert_close(&polykern::take(&head.t(), &tokens, 0)?, &[2, 2, 5], &rows([36, 0, 17, 17]));
        assert_close(&polykern::take(&head, &tokens, 1)?.permute([1, 2, 0])?, &[2, 2, 5], &rows([36, 0, 17, 17]));

        // Neither these indices nor this output can be flattened without a copy.
        let mut output = device.zeros(DType::F32, [2, 2, 5])?;
        polykern::take_into(&mut output.view_mut().transpose(0, 1)?, &head.t(), &tokens.t(), 0)?;
        assert_close(&output, &[2, 2, 5], &rows([36, 0, 17, 17]));
        Ok(())
    })
}

#[test]
fn colliding_updates_apply_in_order() -> Result<()> {
    on_each_device(|device| {
        let fresh = || device.tensor(&TABLE, [2, 3]);
        let (picks, updates) = (device.tensor(&[2, 2, 0, 1], [2, 2])?, device.tensor(&[100, 200, 300, 400], [2, 2])?);
        let [mut stored, mut added, mut columns, mut column_sums] = [fresh()?, fresh()?, fresh()?, fresh()?];

        polykern::scatter(&mut stored, &picks, &updates, 1)?;
        assert_holds(&stored, &[2, 3], &[0, 1, 200, 300, 400, 12]);
        polykern::scatter_add(&mut added, &picks, &updates, 1)?;
        assert_holds(&added, &[2, 3], &[0, 1, 302, 310, 411, 12]);
        polykern::index_copy(&mut columns, &picks.select(0, 0)?, &updates, 1)?;
        assert_holds(&columns, &[2, 3], &[0, 1, 200, 10, 11, 400]);
        polykern::index_add(&mut column_sums, &picks, &View::scalar(&100), 1)?;
        assert_holds(&column_sums, &[2, 3], &[100, 101, 202, 110, 111, 212]);
        Ok(())
    })
}

#[test]
fn half_floats_are_accumulated_in_f32() -> Result<()> {
    on_each_device(|device| {
        let mut counts = device.zeros(DType::BF16, [2])?;
        polykern::index_add(&mut counts, &vector(device, &[1u8; 1024])?, &View::scalar(&bf16::ONE), 0)?;
        assert_close(&counts, &[2], &[0.0, 1024.0]);
        Ok(())
    })
}

#[test]
fn a_few_16_bit_updates_to_a_large_target_are_summed_in_f32() -> Result<()> {
    let mut table = polykern::Device::cpu()?.zeros(polykern::DType::BF16, [5000, 2])?;
    polykern::index_add(&mut table, &View::new(&[7u16; 1024], [1024])?, &View::scalar(&bf16::ONE), 0)?;
    let expected = (0..10_000).map(|i| bf16::from_f32(if i / 2 == 7 { 1024.0 } else { 0.0 }));
    assert_eq!(table.to_vec::<bf16>()?, Vec::from_iter(expected));
    Ok(())
}
