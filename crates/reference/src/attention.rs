//! Attention, and writing to its caches.

use polykern_core::primitive::{Attention, CacheWrite};
use polykern_core::{Result, Scalar};

use crate::array::{Array, Launch, indices};
use crate::functions::{dot, softmax};

/// Finds positions in a contiguous or paged cache.
struct Paging<'a> {
    cache: Array<'a>,
    table: Option<Array<'a>>,
}

/// Where one token is kept: its indices along the first and third axes of the cache.
#[derive(Clone, Copy)]
struct Place {
    page: usize,
    row: usize,
}

impl Paging<'_> {
    fn capacity(&self) -> usize {
        self.cache.shape()[2] * self.table.map_or(1, |table| table.shape()[1])
    }

    /// `position` is below the capacity.
    fn locate(&self, sequence: usize, position: usize) -> Result<Place> {
        let [pages, _, page_size, _] = self.cache.dims();
        let Some(table) = self.table else { return Ok(Place { page: sequence, row: position }) };
        let page = table.get_index(&[sequence, position / page_size], pages, "a page")?;
        Ok(Place { page, row: position % page_size })
    }
}

pub fn attention(attention: &Attention, launch: &Launch) -> Result<()> {
    let [output, queries] = [&attention.output, &attention.queries].map(|operand| launch.array(operand));
    let [keys, values] = [&attention.keys, &attention.values].map(|operand| launch.array(operand));
    let (lengths, mask) = (launch.optional(&attention.lengths), launch.optional(&attention.mask));
    let paging = Paging { cache: keys, table: launch.optional(&attention.pages) };
    let [batch, heads, tokens, dv] = output.dims();
    let (group, capacity) = (heads / keys.shape()[1], paging.capacity());

    // Everything is located first, so that a bad length or page is reported before anything is written.
    let locate_all = |sequence| -> Result<Vec<Place>> {
        let length =
            lengths.map_or(Ok(capacity), |lengths| lengths.get_index(&[sequence], capacity + 1, "a length"))?;
        (0..length).map(|position| paging.locate(sequence, position)).collect()
    };
    let sequences = (0..batch).map(locate_all).collect::<Result<Vec<_>>>()?;

    for (sequence, places) in sequences.iter().enumerate() {
        for head in 0..heads {
            let read =
                |cache: Array| Vec::from_iter(places.iter().map(|at| cache.row(&[at.page, head / group, at.row])));
            let (keys, values) = (read(keys), read(values));
            for token in 0..tokens {
                let query = queries.row(&[sequence, head, token]);
                let later_queries = if attention.causal { tokens - 1 - token } else { 0 };
                let (mut scores, mut seen_values) = (Vec::new(), Vec::new());
                for key in 0..places.len().saturating_sub(later_queries) {
                    let bias = mask.map_or(0.0, |mask| mask_bias(mask.get(&[sequence, head, token, key])));
                    if bias != f64::NEG_INFINITY {
                        scores.push(attention.scale * dot(&query, &keys[key]) + bias);
                        seen_values.push(&values[key]);
                    }
                }
                let mut result = vec![0.0; dv];
                for (weight, value) in softmax(&scores, false).into_iter().zip(seen_values) {
                    result.iter_mut().zip(value).for_each(|(sum, value)| *sum += weight * value);
                }
                output.set_row(&[sequence, head, token], &result);
            }
        }
    }
    Ok(())
}

/// What a mask adds to a score, where minus infinity hides the key.
fn mask_bias(mask: Scalar) -> f64 {
    match mask {
        Scalar::Bool(true) => 0.0,
        Scalar::Bool(false) => f64::NEG_INFINITY,
        float => float.to(),
    }
}

pub fn cache_write(write: &CacheWrite, launch: &Launch) -> Result<()> {
    let [cache, rows, positions] = [&write.cache, &write.rows, &write.positions].map(|operand| launch.array(operand));
    let paging = Paging { cache, table: launch.optional(&write.pages) };

    let locate =
        |token: &[usize]| paging.locate(token[0], positions.get_index(token, paging.capacity(), "a position")?);
    let places = indices(positions.shape()).map(|token| locate(&token)).collect::<Result<Vec<_>>>()?;
    for (token, place) in indices(positions.shape()).zip(places) {
        for head in 0..rows.shape()[1] {
            cache.set_row(&[place.page, head, place.row], &rows.row(&[token[0], head, token[1]]));
        }
    }
    Ok(())
}
