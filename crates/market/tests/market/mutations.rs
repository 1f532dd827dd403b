//! Seeded damage to small files. The reader must agree with a plain one written here, on what it accepts and on what
//! it refuses. `POLYKERN_MUTATIONS` sets the number of rounds for a longer run.

use fastrand::Rng;
use polykern_core::Complex64;
use polykern_market::{Field, Header, Layout, Reader, Symmetry};
use polykern_pool::Pool;

use crate::{complex, file, gzip, triplets};

const SAMPLES: [&str; 8] = [
    "coordinate real general / % remark / 30 40 3 / 1 1 1.5 / 22 3 -2.25e-3 / 3 40 1D+2",
    "coordinate integer skew-symmetric / 12345678 12345678 2 / 12345678 1 -7 / 300 20 87654321",
    "coordinate complex hermitian / 3 3 3 / 1 1 1 0 / 2 1 .5 -.5 / 3 2 1e300 2",
    "coordinate pattern symmetric / 9 9 4 / 1 1 / 2 1 / 9 2 / 5 4",
    "array real general / 2 2 / 1 / 2.5 / -3e5 / 0",
    "array complex symmetric / 2 2 / 1 2 / 3 4 / 5 6",
    "array integer skew-symmetric / 3 3 / 1 / 20 / 300",
    "array real general / 3 0",
];
const PIECES: &str = "0|1|9|-|+|.|e|D|,|%| |\t|\n|\r|\r\n|\0|:|/|inf|nan|e308|99999999|2147483648|9007199254740993|\
                      18446744073709551616|999999999999999999999999999999999999999|\u{feff}|general|symmetric";

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    // The banner is much of a sample, and most damage to it ends the same way.
    let first = if random.u8(..8) == 0 { 0 } else { bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0) };
    let start = random.usize(first..=bytes.len());
    let end = bytes.len().min(start + random.usize(..3));
    let replacement = match random.u8(..8) {
        0 => return bytes.truncate(start),
        1 => vec![random.u8(..)],
        2 => bytes[random.usize(..=start)..start].to_vec(),
        3 => Vec::new(),
        _ => random.choice(PIECES.split('|').collect::<Vec<_>>()).unwrap().into(),
    };
    bytes.splice(start..end, replacement);
}

/// The entries of a file with this header, or `None` if its body is wrong.
fn plainly(bytes: &[u8], header: &Header) -> Option<Vec<(usize, usize, Complex64)>> {
    let &Header { layout, field, symmetry, shape: [rows, cols], stored } = header;
    let text = String::from_utf8_lossy(bytes);
    let lines = text.strip_prefix('\u{feff}').unwrap_or(&text).split(['\r', '\n']);
    let words = lines.map(|line| line.split('%').next().unwrap().split([' ', '\t']).filter(|word| !word.is_empty()));
    let lines = words.map(Vec::from_iter).filter(|words| !words.is_empty());
    let body: Vec<_> = lines.skip_while(|words| words[0].eq_ignore_ascii_case("MatrixMarket")).skip(1).collect();
    (body.len() == stored).then_some(())?;

    let index = |word: &str, length| word.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < length);
    let number = |word: &&str| {
        let value: f64 = word.replace(['d', 'D'], "e").parse().ok()?;
        let is_exact = value.abs() < 2f64.powi(53) || value.abs() < 2f64.powi(127) && word.parse() == Ok(value as i128);
        let fits = field != Field::Integer || value.fract() == 0.0 && is_exact;
        (fits && (value.is_finite() || !word.contains(char::is_numeric))).then_some(value)
    };
    let mut positions = (0..cols).flat_map(|col| (0..rows).map(move |row| (row, col))).filter(|(row, col)| {
        symmetry == Symmetry::General || row > col || row == col && symmetry != Symmetry::SkewSymmetric
    });
    let (mut entries, mut sides) = (Vec::new(), [false; 2]);
    for words in body {
        let ((row, col), numbers) = match layout {
            Layout::Array => (positions.next()?, &words[..]),
            Layout::Coordinate => ((index(words[0], rows)?, index(words.get(1)?, cols)?), &words[2..]),
        };
        let value = match (field, &numbers.iter().map(number).collect::<Option<Vec<f64>>>()?[..]) {
            (Field::Pattern, [] | [_]) => Complex64::ONE,
            (Field::Real | Field::Integer, &[re]) => re.into(),
            (Field::Complex, &[re, im]) => Complex64::new(re, im),
            _ => return None,
        };
        entries.push((row, col, value));
        match symmetry {
            Symmetry::General => continue,
            Symmetry::SkewSymmetric if row == col && value != Complex64::ZERO => return None,
            _ if row == col => continue,
            Symmetry::Symmetric => entries.push((col, row, value)),
            Symmetry::SkewSymmetric => entries.push((col, row, -value)),
            Symmetry::Hermitian => entries.push((col, row, value.conj())),
        }
        sides[usize::from(row < col)] = true;
    }
    (sides != [true; 2]).then_some(entries)
}

/// Makes NaNs equal to each other, and zeros of either sign.
fn comparable(entries: Vec<(usize, usize, Complex64)>) -> Vec<(usize, usize, [Option<f64>; 2])> {
    let parts = |value: Complex64| [value.re, value.im].map(|part| (!part.is_nan()).then_some(part));
    entries.into_iter().map(|(row, col, value)| (row, col, parts(value))).collect()
}

fn rounds() -> u64 {
    std::env::var("POLYKERN_MUTATIONS").map_or(20_000, |rounds| rounds.parse().unwrap())
}

#[test]
fn damaged_text_is_read_rightly_or_refused_by_line() {
    let (pool, mut accepted) = (Pool::new(1, None), 0);
    for seed in 0..rounds() {
        let mut random = Rng::with_seed(seed);
        let mut bytes = file(random.choice(SAMPLES).unwrap()).into_bytes();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let context = format!("seed {seed}: {}", bytes.escape_ascii());
        let outcome = Reader::new(&bytes[..]).and_then(|reader| {
            let expected = plainly(&bytes, reader.header()).map(comparable);
            let entries = reader.free_length(usize::MAX).entries(&pool);
            assert_eq!(entries.as_ref().ok().map(triplets).map(comparable), expected, "{context}: {entries:?}");
            accepted += u64::from(entries.is_ok());
            Reader::new(&bytes[..])?.free_length(10_000).dense(&pool)
        });
        match outcome {
            Ok(dense) => assert_eq!(complex(&dense.values).len(), dense.shape[0] * dense.shape[1], "{context}"),
            Err(error) => {
                let message = error.to_string();
                let is_printable = message.bytes().all(|byte| (b' '..=b'~').contains(&byte));
                assert!(message.starts_with("line ") && is_printable && message.len() < 300, "{context}: {message}");
            }
        }
    }
    assert!(accepted > rounds() / 20, "only {accepted} were accepted");
}

#[test]
fn damaged_gzip_is_read_rightly_or_refused() {
    let pool = Pool::new(1, None);
    let samples = SAMPLES.map(|sample| gzip(file(sample).as_bytes()));
    for seed in 0..rounds() / 10 {
        let mut random = Rng::with_seed(seed);
        let original = random.choice(&samples).unwrap();
        let mut bytes = original.clone();
        mutate(&mut bytes, &mut random);
        let [expected, outcome] = [original, &bytes].map(|bytes| Reader::new(&bytes[..])?.entries(&pool));
        assert!(outcome.is_err() || outcome == expected, "seed {seed}");
    }
}
