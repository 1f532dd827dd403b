use polykern::ops::{Rope, Softmax};
use polykern::{DType, ErrorKind, Operator, Pairing, Result};

use crate::support::{assert_close, assert_fails, assert_holds, child, mock};

/// Runs a softmax, which the mock declines, on tensors of two shapes.
fn two_softmaxes() -> Result<()> {
    let (device, _) = mock::open();
    [2, 4].into_iter().try_for_each(|len| {
        let y = polykern::softmax(&device.zeros(DType::F32, [len])?, 0)?;
        assert_eq!(y.device(), Some(&device));
        assert_holds(&y, &[len], &vec![1.0 / len as f32; len]);
        Ok(())
    })
}

#[test]
fn a_declined_primitive_runs_on_the_cpu_with_one_warning() {
    let settings = [(("POLYKERN_FALLBACK", ""), 1), (("POLYKERN_FALLBACK", "allow"), 0), (("POLYKERN_LOG", "off"), 0)];
    for (setting, warnings) in settings {
        #[allow(clippy::redundant_closure)] // The child finds its test by the closure's name.
        let log = child::run(&[setting], || two_softmaxes());
        let warning = "mock:0 declined softmax (no kernel for rows yet); it runs on the CPU";
        assert!(log.as_ref().is_none_or(|log| log.matches(warning).count() == warnings), "{setting:?}: {log:?}");
    }
}

#[test]
fn fallback_can_be_denied() {
    child::run(&[("POLYKERN_FALLBACK", "deny")], || {
        assert_fails(two_softmaxes(), ErrorKind::Unsupported, &["softmax", "mock:0", "no kernel", "POLYKERN_FALLBACK"]);
        assert_holds(&polykern::exp(&mock::open().0.zeros(DType::F32, [1])?)?, &[1], &[1.0f32]);
        Ok(())
    });
}

#[test]
fn a_fallback_is_explained_and_keeps_what_lies_between_the_elements() {
    child::run(&[("POLYKERN_FALLBACK", "allow")], || {
        let (device, _) = mock::open();
        let (stream, mut x) = (device.stream()?, device.tensor(&[9.0, 3f32.ln(), 9.0, 0.0, 9.0], [5])?);
        let mut backwards = x.view_mut().slice(0, 1..4)?.step_by(0, -2)?;
        let plan = Softmax::new(0).in_place().plan_into(&device, &[backwards.desc()], &[])?;
        assert!(plan.explain().contains("fallback to the CPU through copies, since mock:0 declined"), "{plan:?}");

        let recording = stream.record(|stream| plan.run(stream, &mut [&mut backwards], &[]))?;
        recording.replay(&stream)?;
        assert_close(&x, &[5], &[9.0, 0.75, 9.0, 0.25, 9.0]);
        Ok(())
    });
}

#[test]
fn a_failure_to_plan_does_not_fall_back() -> Result<()> {
    let (device, _) = mock::open();
    let (x, position) = (device.zeros(DType::F32, [1, 1, 2])?, device.zeros(DType::U32, [1])?);
    let table = device.zeros(DType::F32, [1, 1])?;
    let turned = Rope(Pairing::Halves).call(&[&x, &position, &table, &table]);
    assert_fails(turned, ErrorKind::Backend, &["rope: the compiler crashed"]);
    Ok(())
}
