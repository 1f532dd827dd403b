use polykern::{DType, Device, Result, Sampler, Sampling};

use crate::support::{assert_holds, on_each_device, vector};

const DRAWS: usize = 20_000;

/// The token of each of many steps, where the tokens' probabilities are 0.1, 0.4, 0.2 and 0.3.
fn draws(device: &Device, settings: Sampling) -> Result<Vec<u8>> {
    let logits = vector(device, &[0.1f32, 0.4, 0.2, 0.3].map(f32::ln))?;
    let (steps, mut tokens) = (vector(device, &Vec::from_iter(0..DRAWS as u32))?, device.zeros(DType::U8, [DRAWS])?);
    Sampler::new(device, &[settings])?.run(&device.stream()?, &mut tokens, &logits.broadcast([DRAWS, 4])?, &steps)?;
    tokens.to_vec()
}

#[test]
fn tokens_come_with_the_probabilities_that_the_settings_leave() -> Result<()> {
    let plain = Sampling::default();
    let table = [
        (plain, [1.0, 4.0, 2.0, 3.0]),
        (Sampling::GREEDY, [0.0, 1.0, 0.0, 0.0]),
        (Sampling { temperature: 0.5, ..plain }, [1.0, 16.0, 4.0, 9.0]),
        (Sampling { top_k: 2, ..plain }, [0.0, 4.0, 0.0, 3.0]),
        (Sampling { top_k: 9, ..plain }, [1.0, 4.0, 2.0, 3.0]),
        (Sampling { top_p: 0.75, ..plain }, [0.0, 4.0, 2.0, 3.0]),
        (Sampling { top_p: 0.0, ..plain }, [0.0, 1.0, 0.0, 0.0]),
        // Top-p is a share of what top-k kept: the first two hold 7/9 of that, and only 0.7 of the whole.
        (Sampling { top_k: 3, top_p: 0.75, ..plain }, [0.0, 4.0, 0.0, 3.0]),
    ];
    on_each_device(|device| {
        for (settings, weights) in table {
            let tokens = draws(device, settings)?;
            for (token, weight) in (0..).zip(weights) {
                let (p, count) = (weight / weights.iter().sum::<f64>(), tokens.iter().filter(|&&t| t == token).count());
                let deviation = (DRAWS as f64 * p * (1.0 - p)).sqrt();
                assert!(
                    (count as f64 - DRAWS as f64 * p).abs() <= 4.0 * deviation,
                    "{settings:?}: token {token}, {count} times"
                );
            }
        }
        Ok(())
    })
}

#[test]
fn a_draw_depends_on_the_seed_and_the_step_alone() -> Result<()> {
    on_each_device(|device| {
        let seeded = |seed| Sampling { seed, ..Sampling::default() };
        let (first, other) = (draws(device, seeded(1))?, draws(device, seeded(2))?);
        assert_eq!(first, draws(device, seeded(1))?);
        // Unrelated draws agree with a probability of 0.3, the sum of the squares.
        let agreeing = first.iter().zip(&other).filter(|(a, b)| a == b).count();
        assert!((0.28..0.32).contains(&(agreeing as f64 / DRAWS as f64)), "{agreeing}");

        let logits = vector(device, &[0.1f32, 0.4, 0.2, 0.3].map(f32::ln))?;
        let both = Sampler::new(device, &[seeded(2), seeded(1)])?;
        for step in 0..20 {
            let expected = [other[step], first[step]].map(i64::from);
            assert_holds(&both.sample(&logits.broadcast([2, 4])?, step as u64)?, &[2], &expected);
        }
        Ok(())
    })
}

#[test]
fn nan_is_never_drawn_and_ties_go_to_the_lower_index() -> Result<()> {
    on_each_device(|device| {
        let (nan, inf) = (f32::NAN, f32::INFINITY);
        let logits = device.tensor(&[nan, 1.0, 1.0, nan, -inf, -9.0, 0.0, inf, inf], [3, 3])?;
        for settings in [Sampling::GREEDY, Sampling { top_k: 1, ..Sampling::default() }] {
            assert_holds(&Sampler::new(device, &[settings])?.sample(&logits, 5)?, &[3], &[1i64, 2, 1]);
        }
        Ok(())
    })
}
