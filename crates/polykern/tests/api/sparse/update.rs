//! The fused vector steps of iterative methods.

use polykern::ops::Update;
use polykern::{Complex64, ErrorKind, Expr, Operator, Result, View, ViewMut};

use super::everywhere;
use crate::support::assert_fails;
use crate::support::plain::{numbers, seeded_numbers, tensor};

#[test]
fn updates_see_the_old_values_and_dot_products_the_new() -> Result<()> {
    everywhere(|device, dtype| {
        for len in [0, 1, 21] {
            let [x, p, r] = [1, 2, 3].map(|seed| seeded_numbers(seed, dtype, len));
            let alpha = seeded_numbers(4, dtype, 1)[0];
            let new_x = Vec::from_iter((0..len).map(|i| x[i] + alpha * p[i]));
            let new_p = Vec::from_iter((0..len).map(|i| r[i] - p[i]));
            let dot: Complex64 = (0..len).map(|i| new_x[i].conj() * r[i]).sum();
            let weighted: Complex64 = (0..len).map(|i| r[i].conj() * new_p[i] * r[i]).sum();

            let [mut x, mut p, r] = [x, p, r].map(|values| tensor(device, dtype, &values, &[len]).unwrap());
            let [mut first, mut second, alpha] = [(); 3].map(|()| tensor(device, dtype, &[alpha], &[]).unwrap());
            let update = {
                let [x, p, r, alpha] = Expr::inputs();
                Update::new([x + alpha * &p, r - p]).dot(0, 2).weighted_dot(2, 1, 2)
            };
            update.call_into(&mut [&mut x, &mut p, &mut first, &mut second], &[&r, &alpha])?;
            assert_eq!([numbers(&x)?, numbers(&p)?], [new_x, new_p]);
            assert_eq!([numbers(&first)?, numbers(&second)?], [[dot], [weighted]]);
            assert_eq!(numbers(&Update::new([]).dot(0, 1).call(&[&x, &r])?)?, [dot]);
        }
        Ok(())
    })
}

#[test]
fn steps_that_make_no_sense_are_refused() -> Result<()> {
    let (pair, triple, [x, y]) = (View::new(&[1.0; 2], [2])?, View::new(&[1.0; 3], [3])?, Expr::inputs());
    let dot = Update::new([]).dot(0, 1);
    assert_fails(Update::new([]).call_all(&[&pair]), ErrorKind::Argument, &["at least one"]);
    assert_fails(dot.call(&[&pair]), ErrorKind::Argument, &["0..1", "got 1"]);
    assert_fails(dot.call(&[&pair, &triple]), ErrorKind::Shape, &["operand 1", "vector of 2"]);
    assert_fails(dot.call(&[&pair, &triple.step_by(0, 2)?]), ErrorKind::Shape, &["operand 1", "contiguous"]);
    assert_fails(dot.call(&[&pair, &View::new(&[1f32; 2], [2])?]), ErrorKind::Type, &["f64", "f32"]);
    let [mut first, mut second] = [[0.0; 2]; 2];
    let outputs: &mut [&mut polykern::TensorRef] =
        &mut [&mut ViewMut::new(&mut first, [2])?, &mut ViewMut::new(&mut second, [2])?];
    assert_fails(Update::new([y, x]).call_into(outputs, &[]), ErrorKind::Argument, &["update 1 reads vector 0"]);
    assert_fails(dot.call_into(&mut outputs[..1], &[&pair, &pair]), ErrorKind::Shape, &["one element"]);
    Ok(())
}
