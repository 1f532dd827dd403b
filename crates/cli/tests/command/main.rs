//! Runs the `polykern` binary as a user would.

mod sparse;

use std::process::Command;

use serde_json::Value;

fn polykern(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_polykern"));
    command.args(arguments.split_whitespace());
    command
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && message.contains(cause), "{command:?}: {output:?}");
    assert!(output.stdout.is_empty());
}

#[test]
fn devices_lists_each_back_end_and_the_default() {
    let text = stdout(polykern("devices").env("POLYKERN_DEVICE", "reference"));
    assert!(text.starts_with("cpu:0 ") && text.ends_with("\ndefault: reference:0\n"), "{text}");

    let listing = json(polykern("devices").env("POLYKERN_CPU_DEVICES", "2"));
    let backends = listing["backends"].as_array().unwrap();
    let places = |name: &str| -> Vec<&Value> {
        let backend = backends.iter().find(|backend| backend["name"] == name).unwrap();
        backend["devices"].as_array().unwrap().iter().map(|device| &device["place"]).collect()
    };
    assert_eq!(places("reference"), ["reference:0"]);
    assert_eq!(places("cpu"), ["cpu:0", "cpu:1"]);
}

#[test]
fn devices_says_what_was_looked_for_where_a_back_end_is_absent() {
    let (text, listing) = (stdout(&mut polykern("devices")), json(&mut polykern("devices")));
    for name in ["cuda", "hip", "opencl"] {
        let backend = listing["backends"].as_array().unwrap().iter().find(|backend| backend["name"] == name).unwrap();
        match backend["absent"].as_str() {
            Some(reason) => assert!(!reason.is_empty() && text.contains(&format!("\n{name}  absent: {reason}\n"))),
            None => assert!(text.contains(&format!("\n{name}:0 ")) || backend["problems"][0].is_string(), "{text}"),
        }
    }
}

#[test]
fn check_shares_its_cases_among_shards_and_jobs() {
    let passed = |options: &str| {
        json(&mut polykern(&format!("check rope/bf16/ --device reference {options}")))["passed"].as_u64().unwrap()
    };
    assert_eq!(passed("--shard 1/2 --jobs 3") + passed("--shard 2/2 --jobs 9999"), passed(""));
    assert_eq!(passed("--sample 3"), 3);
}

#[test]
fn check_counts_the_cases_that_match() {
    let filter = "rope/bf16/";
    let count = polykern_conformance::cases().iter().filter(|case| case.name().contains(filter)).count();
    let text = stdout(polykern("check").arg(filter));
    assert_eq!(text.lines().last().unwrap(), format!("{count} passed, 0 failed"));
    let report = json(polykern("check --device reference").arg(filter));
    assert_eq!([&report["passed"], &report["failed"]], [count, 0]);
}

#[test]
fn demo_times_and_checks_both_types() {
    let report = json(&mut polykern("demo --small"));
    let block = &report["demos"][0];
    let checks = block["checks"].as_array().unwrap();
    let names: Vec<&Value> = checks.iter().filter(|check| check["passed"] == true).map(|c| &c["name"]).collect();
    assert_eq!(names, ["f32 prefill", "f32 decode", "bf16 prefill", "bf16 decode"]);
    assert!(block["timings"][3]["flops_per_s"].is_f64());
    let solve = &report["demos"][1]["checks"][1];
    assert!(solve["name"] == "f64 solve" && solve["passed"] == true, "{report}");

    let text = stdout(&mut polykern("demo --device reference"));
    assert_eq!(text.matches("ok: relative error 0.0e0").count(), 6, "{text}");
}

#[test]
fn bench_sets_up_every_operator() {
    let heads = "--batch 2 --tokens 3 --heads 4 --head-dim 6";
    let cases = [
        ("matmul -m 3 -n 5 -k 7 --transpose-a --transpose-b", "matmul", "[3, 7]"),
        ("matmul --m 3 --n 5 --k 7 --batch 2 --packed --epilogue", "matmul", "[2, 7, 5]"),
        (&format!("attention {heads} --kv-heads 2 --keys 9"), "attention", "[2, 2, 9, 6]"),
        (&format!("attention {heads} --keys 1 --not-causal --unpacked"), "attention", "[2, 4, 1, 6]"),
        (&format!("cache-write {heads}"), "cache", "[2, 4, 3, 6]"),
        (&format!("rope {heads} --adjacent"), "rotary", "[2, 3, 4, 6]"),
        ("map swiglu --shape 3x5", "map", "[3, 5]"),
        ("reduce argmax --shape 3,5 --axis -2", "reduce", "[3, 5]"),
        ("rms-norm --shape 3x5 --residual", "normalize", "[5]"),
        ("layer_norm --shape 5", "normalize", "[5]"),
        ("softmax --shape 3x5 --log", "softmax", "[3, 5]"),
        ("sample --shape 3x5", "sample", "[3, 5]"),
        ("copy --shape 7", "copy", "[7]"),
        ("transpose --shape 2x3x5", "copy", "[2, 5, 3]"),
        ("gather --shape 3x5 --count 8", "gather", "[8]"),
        ("scatter --shape 3x5 --count 8", "scatter", "[8, 5]"),
    ];
    for (arguments, kernel, operand) in cases {
        for dtype in ["bf16", "f64"] {
            let report = json(
                polykern("bench --device reference --seconds 0").args(arguments.split(' ')).args(["--dtype", dtype]),
            );
            let (inputs, plan) = (report["inputs"].to_string(), report["explain"].as_str().unwrap());
            assert!(inputs.contains(dtype) && inputs.contains(operand) && plan.contains(kernel), "{report}");
            assert_eq!(report["limit"], "unmeasured");
        }
    }
}

#[test]
fn bench_counts_the_work_and_names_the_ceiling() {
    let report = json(&mut polykern("bench matmul -m 256 -n 256 -k 512 --seconds 0 --device cpu"));
    let total = |rate: &str| (report[rate].as_f64().unwrap() * report["seconds"].as_f64().unwrap()).round();
    assert_eq!((total("flops_per_s"), total("bytes_per_s")), (2.0 * 256.0 * 256.0 * 512.0, 4.0 * 256.0 * 1280.0));
    assert_ne!(report["limit"], "unmeasured");

    let text = stdout(&mut polykern("bench copy --shape 100 --seconds 0 --device cpu"));
    assert!(text.contains("fits in cache") && !text.contains('%'), "{text}");
}

#[test]
fn bad_usage_has_status_2() {
    let cases = [
        ("", "Usage"),
        ("dmeo", "demo"),
        ("demo --device cpu:x", "device number"),
        ("check no-such-case", "matmul"),
        ("check --shard 0/2", "from 1 to N"),
        ("check --shard 3/2", "from 1 to N"),
        ("check --shard 2", "I/N"),
        ("check --sample 0", "--sample"),
        ("check --jobs 0", "--jobs"),
        ("bench", "matmul"),
        ("bench matmul -m 0", "above 0"),
        ("bench matmul --dtype f31", "f31"),
        ("bench matmul -m 2 -n 2 -k 2 --dtype bool", "bool"),
        ("bench matmul --seconds inf", "--seconds"),
        ("bench copy --shape 3xx4", "--shape"),
        ("bench copy --shape 99999999999x99999999999", "address space"),
        ("bench transpose --shape 3", "axis"),
        ("bench reduce --shape 3x4 --axis 2", "axis"),
        ("bench sample --top-p 7", "top-p"),
        ("bench attention --tokens 2 --heads 3 --kv-heads 2", "multiple"),
        ("bench attention --tokens 2 --keys 1", "--keys"),
    ];
    for (arguments, cause) in cases {
        assert_fails(&mut polykern(arguments), 2, cause);
    }
}

#[test]
fn what_the_machine_lacks_has_status_1() {
    assert_fails(&mut polykern("demo --device ipu"), 1, "ipu");
    assert_fails(&mut polykern("demo --device cpu:4096"), 1, "cpu:4096");
    assert_fails(&mut polykern("bench copy --shape 1000000000x1000000000"), 1, "cannot allocate");
}

#[test]
fn a_bad_environment_value_is_named() {
    for name in ["DEVICE", "THREADS", "ISA", "CPU_DEVICES", "FALLBACK", "LOG"].map(|name| format!("POLYKERN_{name}")) {
        for arguments in ["devices", "devices --json", "check rope", "demo --small", "bench copy --shape 1"] {
            assert_fails(polykern(arguments).env(&name, "nonsense"), 1, &name);
        }
    }
}

#[test]
fn a_closed_output_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = polykern("devices").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}
