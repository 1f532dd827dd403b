//! What is refused, and how that is said.

use polykern::DType::*;
use polykern::ErrorKind::{self, Argument, Index, OutOfMemory, Overflow, Overlap, Shape, Singular, Type};
use polykern::sparse::{Ic0, Ilu0, Matrix, Product, SymbolicProduct, Triangle, Triangular, Vector};
use polykern::{Complex64, Device, Result, View};

use crate::support::plain::Plain;
use crate::support::{assert_fails, mock, on_each_kind_of_device, vector};

fn wide() -> Result<Matrix<'static>> {
    Matrix::csr([2, 3], &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])
}

fn ones(shape: &[usize]) -> Result<View<'static>> {
    View::scalar(&1.0).broadcast(shape)
}

#[test]
fn bad_offsets_and_indices_are_found_on_any_device() -> Result<()> {
    on_each_kind_of_device(|device| {
        let csr = |offsets: &[i32], columns: &[i32]| {
            Matrix::csr([3, 4], vector(device, offsets)?, vector(device, columns)?, vector(device, &[1.0; 3])?)
        };
        assert_fails(csr(&[0, 2, 1, 3], &[0, 1, 2]), Index, &["csr", "offsets fall at row 1", "from 2 to 1"]);
        assert_fails(csr(&[0, -1, 2, 3], &[0, 1, 2]), Index, &["offsets fall at row 0", "to -1"]);
        assert_fails(csr(&[0, 9, 2, 3], &[0, 1, 2]), Index, &["pass the 3 entries at row 0"]);
        assert_fails(csr(&[1, 2, 3, 4], &[0, 1, 2]), Index, &["start at 0, got 1"]);
        assert_fails(csr(&[0, 1, 2, 2], &[0, 1, 2]), Index, &["end at the 3 entries, got 2"]);
        assert_fails(csr(&[0, 1, 1, 3], &[0, 4, 2]), Index, &["entry 1, in row 2, has column 4", "0..4"]);
        assert_fails(csr(&[0, 1, 1, 3], &[0, 1, -7]), Index, &["entry 2, in row 2, has column -7"]);
        Ok(())
    })
}

#[test]
fn each_format_speaks_of_its_own_lines() -> Result<()> {
    assert_fails(Matrix::csc([2, 1], &[0, 1], &[2], &[1.0]), Index, &["csc", "in column 0, has row 2"]);
    assert_fails(Matrix::bsr([2, 4], &[0, 1], &[2], ones(&[1, 2, 2])?), Index, &["bsr", "block column 2", "0..2"]);
    assert_fails(Matrix::coo([2, 2], &[0i64, -1], &[0i64, 0], &[1.0; 2]), Index, &["coo", "entry 1 is at row -1"]);
    let columns = View::new(&[0, -1, -2, 1], [2, 2])?;
    assert_fails(Matrix::ell([2, 2], columns, ones(&[2, 2])?), Index, &["ell", "row 1 has column -2"]);
    assert_fails(Vector::new(4, &[0, 4], &[1.0; 2]), Index, &["sparse vector: entry 1 has index 4", "0..4"]);
    Ok(())
}

#[test]
fn arrays_must_fit_each_other() -> Result<()> {
    assert_fails(Matrix::csr([2, 2], &[0, 1], &[0], &[1.0]), Shape, &["3 offsets", "one more than the rows"]);
    assert_fails(Matrix::csr([1, 2], &[0, 1], &[0, 1], &[1.0]), Shape, &["1 indices"]);
    assert_fails(Matrix::csr([1, 1], &[0, 1], &[0i64], &[1.0]), Type, &["as wide as the offsets"]);
    assert_fails(Matrix::csr([1, 1], &[0.0, 1.0], &[0], &[1.0]), Type, &["integers for the offsets"]);
    assert_fails(Matrix::csr([1, 1], &[0, 1], &[0], &[1]), Type, &["f32, f64, c32 or c64", "i32"]);
    assert_fails(Matrix::coo([1, 1], &[0], &[0, 0], &[1.0]), Shape, &["1 columns"]);
    assert_fails(Matrix::bsr([3, 2], &[0, 1], &[0], ones(&[1, 2, 2])?), Shape, &["whole blocks", "[3, 2]"]);
    assert_fails(Matrix::bsr([2, 2], &[0, 1], &[0], ones(&[1, 0, 2])?), Shape, &["[blocks, r, c]"]);
    assert_fails(Matrix::ell([2, 2], &[0, 1], &[1.0; 2]), Shape, &["[2, width]"]);
    assert_fails(Matrix::hyb(&wide()?, &wide()?), Argument, &["ELL", "COO"]);
    assert_fails(Matrix::hyb(&wide()?.to_ell()?, &wide()?.t().to_coo()?), Argument, &["one shape"]);
    assert_fails(Matrix::from_dense(&ones(&[2])?), Shape, &["expected a matrix"]);
    assert_fails(Vector::new(4, &[0, 1], &[1.0]), Shape, &["1 indices"]);
    Ok(())
}

#[test]
fn sizes_that_overflow_their_indices_are_refused() -> Result<()> {
    const BIG: usize = 1 << 31;
    assert_fails(Matrix::coo([BIG, 1], &[0], &[0], &[1.0]), Overflow, &["2147483648 rows", "32-bit"]);
    assert_fails(Matrix::csr([1, BIG], &[0u32, 1], &[0u32], &[1.0]), Overflow, &["columns", "32-bit"]);
    assert_fails(Matrix::csr([usize::MAX, 1], &[0i64, 1], &[0i64], &[1.0]), Overflow, &["rows", "64-bit"]);
    assert_fails(
        Matrix::csr([1, 1], &[0, 1], View::scalar(&0).broadcast([BIG])?, ones(&[BIG])?),
        Overflow,
        &["entries"],
    );
    assert_fails(Vector::new(BIG, &[0], &[1.0]), Overflow, &["32-bit"]);
    let long = Matrix::csr([1, BIG + 1], &[0i64, 1], &[1i64 << 31], &[1.0])?;
    assert_fails(long.with_index_type(U32), Overflow, &["columns", "32-bit"]);
    assert_fails(Matrix::csr([1, BIG - 1], &[0, 1], &[0], &[1.0])?.to_bsr_padded([1, 2]), Overflow, &["columns"]);
    assert_fails(wide()?.to_bsr_padded([usize::MAX, 2]), Overflow, &["to_bsr"]);
    assert_fails(wide()?.to_hyb(Some(usize::MAX)), Overflow, &["address space"]);

    // The smallest outer product that has too many entries.
    let column = Matrix::from_dense(&ones(&[46_341, 1])?)?;
    assert_fails(column.matmul(&column.t()), Overflow, &["sparse matmul", "32-bit"]);
    Ok(())
}

#[test]
fn a_shape_beyond_memory_works_or_is_an_error_but_never_aborts() -> Result<()> {
    const HUGE: usize = 1 << 50;
    let row = Matrix::csr([1, HUGE], &[0i64, 2], &[1i64 << 49, 3], &[1.0, 2.0])?;
    let one = Matrix::csr([1, 1], &[0i64, 1], &[0i64], &[1.0])?;
    for result in
        [row.to_csr(), row.to_coo(), row.to_ell(), row.planned(), row.add(&row), row.to_bsr([1, 2]), row.tril(5)]
    {
        assert!(result?.nnz() > 0);
    }
    let results = [row.to_csc(), row.t().to_coo(), one.matmul(&row), one.to_bsr_padded([1 << 25; 2])];
    for result in results
        .map(|result| result.map(drop))
        .into_iter()
        .chain([row.to_dense().map(drop), row.column_sums().map(drop)])
    {
        assert!(result.as_ref().err().is_none_or(|error| error.kind() == OutOfMemory), "{result:?}");
    }
    Ok(())
}

#[test]
fn a_bad_pivot_is_named_by_its_row() -> Result<()> {
    on_each_kind_of_device(|device| {
        let diagonal = Plain::new([6, 6], (0..6).map(|i| ([i, i], 1.0)));
        let with_pivot = |pivot: f64| diagonal.map(|[i, _], one| if i >= 4 { pivot.into() } else { one });
        for (plain, fault) in [(diagonal.filter(|[i, _], _| i < 4), "missing"), (with_pivot(0.0), "zero")] {
            for a in plain.unblocked_forms(device, F64)? {
                assert_fails(Triangular::new(&a, Triangle::Upper), Singular, &["triangular solve", "row 4", fault]);
                assert_fails(Ilu0::new(&a), Singular, &["ILU(0)", "row 4", fault]);
                assert_fails(Ic0::new(&a), Singular, &["IC(0)", "row 4"]);
            }
        }
        assert_fails(Ilu0::new(&with_pivot(0.0).csr(device, F64)?.to_bsr([3, 3])?), Singular, &["row 4"]);
        assert_fails(Ilu0::new(&with_pivot(f64::NAN).csr(device, F64)?), Singular, &["row 4", "not finite"]);
        assert_fails(
            Ic0::new(&with_pivot(-2.0).csr(device, F64)?),
            Singular,
            &["row 4 is -2", "not positive definite"],
        );
        assert_fails(Ilu0::new(&Plain::of(&[[1.0, 2.0], [2.0, 4.0]]).csr(device, F64)?), Singular, &["row 1", "zero"]);
        assert_fails(
            Ilu0::boosted(&diagonal.filter(|[i, _], _| i != 2).csr(device, F64)?, 1.0, 1.0),
            Singular,
            &["row 2"],
        );
        let lower = Triangular::new(&diagonal.csr(device, F64)?, Triangle::Lower)?;
        assert_fails(lower.updated(&with_pivot(0.0).csr(device, F64)?), Singular, &["row 4", "zero"]);
        Ok(())
    })
}

#[test]
fn what_needs_a_square_matrix_says_so() -> Result<()> {
    let (a, words) = (wide()?, ["square", "[2, 3]"]);
    assert_fails(Triangular::new(&a, Triangle::UnitLower), Shape, &words);
    assert_fails(Ilu0::new(&a), Shape, &words);
    assert_fails(Ic0::new(&a), Shape, &words);
    assert_fails(a.colors(), Shape, &words);
    assert_fails(a.reverse_cuthill_mckee(), Shape, &words);
    assert_fails(a.permute(&[0, 1]), Shape, &words);
    Ok(())
}

#[test]
fn dense_operands_must_fit_the_matrix() -> Result<()> {
    let (a, cpu, single) = (wide()?, Device::cpu()?, View::scalar(&1f32));
    assert_fails(a.dot(&ones(&[2])?), Shape, &["sparse product", "[3] or [3, k]", "2 by 3"]);
    assert_fails(a.t().dot(&ones(&[3, 1, 1])?), Shape, &["[2] or [2, k]", "3 by 2"]);
    assert_fails(a.dot(&single.broadcast([3])?), Type, &["f64", "f32"]);
    assert_fails(a.dot_into(&mut cpu.zeros(F64, [3])?, &ones(&[3])?), Shape, &["output of shape [2]"]);
    assert_fails(a.dot_into(&mut cpu.zeros(F64, [1])?.view_mut().broadcast([2])?, &ones(&[3])?), Overlap, &["output"]);
    assert_fails(Product::new().call(&a, &[]), Argument, &["1 inputs, got 0"]);
    assert_fails(Product::new().beta(1.0).call(&a, &[&ones(&[3])?]), Argument, &["call_into"]);
    assert_fails(Product::new().alpha(Complex64::I).call(&a, &[&ones(&[3])?]), Type, &["c64", "f64"]);
    assert_fails(a.sample(&ones(&[2, 4])?, &ones(&[5, 3])?), Shape, &["[2, k] and [k, 3]"]);
    assert_fails(a.scale_columns(&ones(&[2])?), Shape, &["3 factors"]);
    assert_fails(a.scale_rows(&single.broadcast([2])?), Type, &["scale", "f64", "f32"]);
    assert_fails(a.with_values(&[1.0]), Shape, &["with_values", "[3]"]);
    assert_fails(a.sort()?.1.undo(&ones(&[2])?), Shape, &["3 entries"]);
    let lower = Triangular::new(&a.matmul(&a.t())?, Triangle::Lower)?;
    assert_fails(lower.solve(&ones(&[3])?), Shape, &["[2] or [2, k]"]);
    assert_fails(lower.solve_into(&mut cpu.zeros(F32, [2])?, &ones(&[2])?), Type, &["output"]);
    assert_fails(Vector::new(4, &[0], &[1.0])?.dot(&ones(&[3])?), Shape, &["dense vector of 4"]);
    Ok(())
}

#[test]
fn settings_that_make_no_sense_are_refused() -> Result<()> {
    let (a, square) = (wide()?, Plain::laplacian([1, 2]).csr(&Device::cpu()?, F64)?);
    assert_fails(a.to_bsr([2, 2]), Shape, &["do not divide", "to_bsr_padded"]);
    assert_fails(a.to_bsr([0, 1]), Shape, &["a block with elements"]);
    assert_fails(a.prune(f64::NAN), Argument, &["NaN"]);
    assert_fails(a.prune_percentage(101.0), Argument, &["0 to 100"]);
    assert_fails(a.with_index_type(U16), Type, &["u16"]);
    assert_fails(a.cast(F16), Type, &["f16"]);
    assert_fails(a.map(|x| x.gt(0)), Type, &["bool"]);
    assert_fails(a.cast(C64)?.softmax(), Type, &["real"]);
    assert_fails(a.to_ell()?.sort(), Argument, &["ELL"]);
    assert_fails(a.to_hyb(None)?.with_values(ones(&[2, 2])?), Argument, &["HYB"]);
    assert_fails(a.add(&a.t()), Shape, &["one shape"]);
    assert_fails(a.add_scaled(Complex64::I, &a, 1.0), Type, &["real factor"]);
    assert_fails(a.matmul(&a), Shape, &["3 rows"]);
    assert_fails(square.permute(&[1, 1]), Index, &["row 1", "twice"]);
    assert_fails(square.permute(&[0, 2]), Index, &["row 2", "0..2"]);
    assert_fails(Ilu0::boosted(&square, f64::NAN, 1.0), Argument, &["tolerance"]);
    assert_fails(Ilu0::boosted(&square, 0.0, Complex64::I), Type, &["real boost"]);
    Ok(())
}

#[test]
fn an_analysis_refuses_another_pattern_or_type() -> Result<()> {
    let full = Plain::laplacian([1, 3]);
    let [a, b] = [[1, 0], [2, 1]].map(|gap| full.filter(|at, _| at != gap).csr(&Device::cpu().unwrap(), F64).unwrap());
    assert_fails(Triangular::new(&a, Triangle::Lower)?.updated(&b), Argument, &["another pattern"]);
    assert_fails(Ilu0::new(&a)?.updated(&b), Argument, &["another pattern"]);
    assert_fails(Ic0::new(&a)?.updated(&b), Argument, &["another pattern"]);
    assert_fails(SymbolicProduct::new(&a, &a)?.numeric(&a, &b), Argument, &["b has another pattern"]);
    assert_fails(Ilu0::new(&a)?.updated(&a.cast(F32)?), Type, &["f64 as before"]);
    Ok(())
}

#[test]
fn nothing_moves_between_devices_unasked() -> Result<()> {
    let (here, device) = (wide()?, mock::open().0);
    let there = here.to_device(&device)?;
    assert_fails(Matrix::coo([1, 1], &[0], &[0], vector(&device, &[1.0])?), ErrorKind::Device, &["rows on mock"]);
    assert_fails(there.dot(&ones(&[3])?), ErrorKind::Device, &["mock", "borrowed"]);
    assert_fails(there.add(&here), ErrorKind::Device, &["one device"]);
    assert_fails(there.with_values(&[1.0; 3]), ErrorKind::Device, &["mock"]);
    assert_fails(there.sample(&ones(&[2, 2])?, &ones(&[2, 3])?), ErrorKind::Device, &["mock"]);
    let (mut y, x) = (device.zeros(F64, [2])?, device.zeros(F64, [3])?);
    assert_fails(Product::new().run(&device.stream()?, &mut y, &here, &[&x]), ErrorKind::Device, &["stream"]);
    Ok(())
}
