//! BiCGStab.

use polykern_core::Result;

use super::restarts::Iteration;
use super::space::{Step, System, quotient, read};
use super::{LinearOperator, Stop};
use crate::ops::{Map, Update};
use crate::{Expr, InPlace, Operator, Stream, Tensor, TensorRef};

/// With the usual names: `r` is the residual, `shadow` the first one, and `p` the direction. `y` and `z` are `p` and
/// `r` preconditioned, and `v` and `t` their products.
pub struct BiCgStab<'a> {
    system: System<'a>,
    /// `x`, `r`, `shadow`, `p`, `y`, `v`, `z` and `t`.
    vectors: [Tensor; 8],
    /// `rr`, `rho`, `next_rho`, `shadow_v`, `ts` and `tt`.
    dots: [Tensor; 6],
    /// `alpha`, `omega` and `beta`.
    factors: [Tensor; 3],
    dot: Step<Update>,
    divide: Step<Map>,
    half_step: Step<Update>,
    measure: Step<Update>,
    full_step: Step<Update>,
    find_beta: Step<InPlace<Map>>,
    turn: Step<Update>,
}

fn several<const N: usize>(make: impl Fn() -> Result<Tensor>) -> Result<[Tensor; N]> {
    let tensors = (0..N).map(|_| make()).collect::<Result<Vec<_>>>()?;
    Ok(tensors.try_into().expect("there are N"))
}

impl<'a> BiCgStab<'a> {
    pub fn new(system: System<'a>) -> Result<Self> {
        let half_step = {
            let [r, v, alpha] = Expr::inputs();
            Update::new([r - alpha * v])
        };
        let full_step = {
            let [x, r, _shadow, y, z, t, alpha, omega] = Expr::inputs();
            Update::new([alpha * y + (&omega * z + x), r - omega * t]).dot(1, 1).dot(2, 1)
        };
        let find_beta = {
            let [rho, next_rho, alpha, omega] = Expr::inputs();
            Map::many([next_rho.clone(), quotient(&next_rho, &rho) * quotient(&alpha, &omega)])
        };
        let turn = {
            let [p, r, v, beta, omega] = Expr::inputs();
            Update::new([beta * (p - omega * v) + r])
        };
        Ok(Self {
            system,
            vectors: several(|| system.space.vector())?,
            dots: several(|| system.space.number(0.0))?,
            factors: several(|| system.space.number(0.0))?,
            dot: Step::new(Update::new([]).dot(0, 1)),
            divide: Step::new(Map::new(quotient(&Expr::input(0), &Expr::input(1)))),
            half_step: Step::new(half_step),
            measure: Step::new(Update::new([]).dot(0, 1).dot(0, 0)),
            full_step: Step::new(full_step),
            find_beta: Step::new(find_beta.in_place()),
            turn: Step::new(turn),
        })
    }
}

impl Iteration for BiCgStab<'_> {
    fn start(&mut self, rhs: &TensorRef) -> Result<()> {
        let (space, [x, r, shadow, p, ..], [_, rho, ..]) = (self.system.space, &mut self.vectors, &mut self.dots);
        [r, shadow, p].into_iter().try_for_each(|vector| space.stream.copy(vector, rhs))?;
        space.assign(x, 0, &[])?;
        self.dot.run(&space.stream, &mut [rho], &[rhs, rhs])
    }

    fn step(&mut self, stream: &Stream) -> Result<()> {
        let (System { matrix, inverse, .. }, [x, r, shadow, p, y, v, z, t]) = (self.system, &mut self.vectors);
        let ([rr, rho, next_rho, shadow_v, ts, tt], [alpha, omega, beta]) = (&mut self.dots, &mut self.factors);
        inverse.apply(stream, y, p)?;
        matrix.apply(stream, v, y)?;
        self.dot.run(stream, &mut [shadow_v], &[shadow, v])?;
        self.divide.run(stream, &mut [alpha], &[rho, shadow_v])?;
        self.half_step.run(stream, &mut [r], &[v, alpha])?;

        inverse.apply(stream, z, r)?;
        matrix.apply(stream, t, z)?;
        self.measure.run(stream, &mut [ts, tt], &[t, r])?;
        self.divide.run(stream, &mut [omega], &[ts, tt])?;
        self.full_step.run(stream, &mut [x, r, rr, next_rho], &[shadow, y, z, t, alpha, omega])?;

        self.find_beta.run(stream, &mut [rho, beta], &[next_rho, alpha, omega])?;
        self.turn.run(stream, &mut [p], &[r, v, beta, omega])
    }

    fn status(&self) -> Result<(f64, Option<Stop>)> {
        // Any of the three divisions that can fail leaves `beta` at zero.
        let ([rr, ..], [.., beta]) = (&self.dots, &self.factors);
        let broken = read(beta)? == 0.0 && super::space::read_all(beta)? == [0.0.into()];
        Ok((read(rr)?.sqrt(), broken.then_some(Stop::Breakdown)))
    }

    fn solution(&mut self) -> Result<&TensorRef> {
        Ok(&self.vectors[0])
    }
}
