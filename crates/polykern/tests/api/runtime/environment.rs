use polykern::{Device, ErrorKind, Isa, View};

use crate::support::{assert_fails, assert_holds, child, reference, vector};

#[test]
fn a_bad_value_is_an_error_that_names_the_variable() {
    let settings = [
        ("POLYKERN_FALLBACK", "never"),
        ("POLYKERN_LOG", "loud"),
        ("POLYKERN_THREADS", "many"),
        ("POLYKERN_THREADS", "-1"),
        ("POLYKERN_ISA", "mmx"),
        ("POLYKERN_CPU_DEVICES", "some"),
    ];
    for (name, value) in settings {
        child::run(&[(name, value)], || {
            assert_fails(Device::cpu(), ErrorKind::Environment, &[name, value, "expected"]);
            assert_fails(polykern::neg(&View::scalar(&1)), ErrorKind::Environment, &[name]);
            Ok(())
        });
    }
}

#[test]
fn the_best_device_is_the_one_named_and_never_silently_another() {
    child::run(&[("POLYKERN_DEVICE", " Reference ")], || Device::best().map(|best| assert_eq!(best, reference())));
    child::run(&[("POLYKERN_DEVICE", "")], || Device::best().map(|best| assert_ne!(best, reference())));
    child::run(&[("POLYKERN_DEVICE", "abacus:1")], || {
        assert_fails(Device::best(), ErrorKind::Place, &["POLYKERN_DEVICE", "abacus:1"]);
        Ok(())
    });
}

#[test]
fn threads_and_the_instruction_set_can_be_chosen() {
    for isa in Isa::available() {
        child::run(&[("POLYKERN_THREADS", "3"), ("POLYKERN_ISA", isa.name())], || {
            let info = Device::cpu()?.info().clone();
            assert!(info.compute_units == 3 && info.instruction_set.contains(isa.name()), "{info:?}");
            Ok(())
        });
    }
}

#[test]
fn the_cpu_can_be_split_into_devices_that_share_no_tensors() {
    child::run(&[("POLYKERN_CPU_DEVICES", "2")], || {
        assert_eq!(polykern::device_count("cpu")?, 2);
        let (first, second) = (vector(&Device::open("cpu:0")?, &[1])?, vector(&Device::open("cpu:1")?, &[2])?);
        assert_fails(polykern::add(&first, &second), ErrorKind::Device, &["cpu:0", "cpu:1"]);
        assert_holds(&polykern::add(&first.to_device(&Device::open("cpu:1")?)?, &second)?, &[1], &[3]);
        Ok(())
    });
}

#[test]
fn the_log_shows_each_plan_once_and_only_if_asked() {
    for (level, lines) in [("", 0), ("debug", 1)] {
        let log = child::run(&[("POLYKERN_LOG", level)], || {
            let x = reference().zeros(polykern::DType::F32, [3])?;
            (0..3).try_for_each(|_| polykern::exp(&x).map(drop))
        });
        assert!(log.as_ref().is_none_or(|log| log.matches("on reference:0, exp(f32[3])").count() == lines), "{log:?}");
    }
}
