//! Conjugate gradients.

use polykern_core::Result;

use super::restarts::Iteration;
use super::space::{Inverse, Step, System, quotient, read};
use super::{LinearOperator, Stop};
use crate::ops::{Map, Update};
use crate::{Expr, InPlace, Operator, Stream, Tensor, TensorRef};

/// With the usual names: `r` is the residual, `z` that preconditioned, `p` the direction and `q` its product.
pub struct Cg<'a> {
    system: System<'a>,
    x: Tensor,
    r: Tensor,
    p: Tensor,
    /// It also holds `z`, unless that is cheap enough to make on the way.
    q: Tensor,
    rr: Tensor,
    rz: Tensor,
    next_rz: Tensor,
    pq: Tensor,
    alpha: Tensor,
    minus_alpha: Tensor,
    beta: Tensor,
    /// 1 from the first iteration whose curvature is not positive.
    failed: Tensor,
    dot: Step<Update>,
    find_alpha: Step<InPlace<Map>>,
    descend: Step<Update>,
    find_beta: Step<InPlace<Map>>,
    turn: Step<Update>,
}

impl<'a> Cg<'a> {
    pub fn new(system: System<'a>) -> Result<Self> {
        let (vector, number) = (|| system.space.vector(), || system.space.number(0.0));
        let find_alpha = {
            let [failed, rz, pq] = Expr::inputs();
            let sound = failed.equal(0) & rz.real().gt(0) & pq.real().gt(0);
            let alpha = sound.select(rz / pq, 0);
            Map::many([sound.select(failed, 1), alpha.clone(), -alpha])
        };
        let find_beta = {
            let [rz, next_rz] = Expr::inputs();
            Map::many([next_rz.clone(), quotient(&next_rz, &rz)])
        };
        let descend = {
            let [r, q, minus_alpha] = Expr::inputs();
            let update = Update::new([minus_alpha * q + r]).dot(0, 0);
            if let Inverse::Scaling(_) = system.inverse { update.weighted_dot(0, 0, 3) } else { update }
        };
        let turn = {
            let [x, p, alpha, beta, z, factors] = Expr::inputs();
            let z = if let Inverse::Scaling(_) = system.inverse { z * factors } else { z };
            Update::new([alpha * &p + x, beta * p + z])
        };
        Ok(Self {
            system,
            x: vector()?,
            r: vector()?,
            p: vector()?,
            q: vector()?,
            rr: number()?,
            rz: number()?,
            next_rz: number()?,
            pq: number()?,
            alpha: number()?,
            minus_alpha: number()?,
            beta: number()?,
            failed: number()?,
            dot: Step::new(Update::new([]).dot(0, 1)),
            find_alpha: Step::new(find_alpha.in_place()),
            descend: Step::new(descend),
            find_beta: Step::new(find_beta.in_place()),
            turn: Step::new(turn),
        })
    }

    /// Moves by `alpha`, and finds the next direction.
    fn advance(&mut self, stream: &Stream) -> Result<()> {
        let Self { x, r, p, q, rr, rz, next_rz, alpha, minus_alpha, beta, .. } = self;
        match self.system.inverse {
            Inverse::Identity => {
                self.descend.run(stream, &mut [r, rr], &[q, minus_alpha])?;
                self.find_beta.run(stream, &mut [rz, beta], &[rr])?;
                self.turn.run(stream, &mut [x, p], &[alpha, beta, r])
            }
            Inverse::Scaling(factors) => {
                self.descend.run(stream, &mut [r, rr, next_rz], &[q, minus_alpha, factors])?;
                self.find_beta.run(stream, &mut [rz, beta], &[next_rz])?;
                self.turn.run(stream, &mut [x, p], &[alpha, beta, r, factors])
            }
            inverse => {
                self.descend.run(stream, &mut [r, rr], &[q, minus_alpha])?;
                inverse.apply(stream, q, r)?;
                self.dot.run(stream, &mut [next_rz], &[r, q])?;
                self.find_beta.run(stream, &mut [rz, beta], &[next_rz])?;
                self.turn.run(stream, &mut [x, p], &[alpha, beta, q])
            }
        }
    }
}

impl Iteration for Cg<'_> {
    fn start(&mut self, rhs: &TensorRef) -> Result<()> {
        let Self { system: System { space, .. }, x, r, p, q, rz, alpha, minus_alpha, failed, .. } = self;
        [x, p, q, rz, alpha, minus_alpha, failed].into_iter().try_for_each(|tensor| space.assign(tensor, 0, &[]))?;
        space.stream.copy(r, rhs)?;
        self.advance(&self.system.space.stream)
    }

    fn step(&mut self, stream: &Stream) -> Result<()> {
        let Self { p, q, rz, pq, alpha, minus_alpha, failed, .. } = self;
        self.system.matrix.apply(stream, q, p)?;
        self.dot.run(stream, &mut [pq], &[p, q])?;
        self.find_alpha.run(stream, &mut [failed, alpha, minus_alpha], &[rz, pq])?;
        self.advance(stream)
    }

    fn status(&self) -> Result<(f64, Option<Stop>)> {
        Ok((read(&self.rr)?.sqrt(), (read(&self.failed)? != 0.0).then_some(Stop::Indefinite)))
    }

    fn solution(&mut self) -> Result<&TensorRef> {
        Ok(&self.x)
    }
}
