#!/usr/bin/env bash
# Checks and times Polykern on a GPU, in under eight minutes. It needs the device's driver and a `python3` that has
# PyTorch, but no Rust and no network. `cargo xtask gpu-kit` puts it beside the programs that it runs.
set -uo pipefail

KIT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
readonly KIT POLYKERN=$KIT/bin/polykern XTASK=$KIT/bin/xtask
readonly PARTS=(devices conformance memcheck racecheck compare)
# In seconds. With GRACE for each, they add up to less than eight minutes.
declare -rA LIMITS=([devices]=15 [conformance]=130 [memcheck]=60 [racecheck]=35 [compare]=215)
readonly GRACE=3
# How many conformance cases each sanitizer runs.
declare -rA SAMPLE=([memcheck]=150 [racecheck]=40)
# The primitives that have no GPU kernel, as a pattern.
readonly MAY_FALL_BACK='convert|arrange|sparse sum|sparse matmul|incomplete factorisation|banded solve'
readonly SKIPPED=77

usage() {
    cat <<END
usage: run.sh [--device PLACE] [--out DIR] [--small] [PART...]
  --device PLACE  where to run [default: cuda:0]
  --out DIR       where the results go [default: \$OUT, or else ./results]
  --small         shrink the timed cases, which then run on any device
  PART            any of: ${PARTS[*]} [default: all]
Exit status: 0 every part passed or was skipped, 1 one failed or ran out of time, 2 bad usage.
END
}

bad_usage() {
    { echo "error: $1" && usage; } >&2
    exit 2
}

# Runs a command within the limit of the current part. Its children are stopped with it.
limited() {
    timeout --kill-after="$GRACE" "${LIMITS[$part]}" "$@"
}

# As `limited`, for conformance cases. Each fallback leaves a warning, and one that is not expected is a failure.
limited_check() {
    local unexpected
    POLYKERN_FALLBACK=warn POLYKERN_LOG=warn limited "$@" || return
    if unexpected=$(grep 'it runs on the CPU, through copies$' "$log" | grep -Ev " declined ($MAY_FALL_BACK) \("); then
        echo "unexpected fallback: $unexpected"
        return 1
    fi
}

skip() {
    echo "$1"
    return "$SKIPPED"
}

# What a part prints goes to its file, and the last line also goes to the summary.
part_devices() {
    limited bash -c 'command -v nvidia-smi >/dev/null && nvidia-smi; "$0" devices' "$POLYKERN"
}

part_conformance() {
    limited_check "$POLYKERN" check --device "$device" --jobs "$(nproc)"
}

part_memcheck() {
    sanitize
}

part_racecheck() {
    sanitize
}

sanitize() {
    local tool status
    [[ $device == cuda* ]] || skip "compute-sanitizer works only on CUDA devices" || return
    tool=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
        skip "compute-sanitizer is neither on the PATH nor in ${CUDA_HOME:-/usr/local/cuda}/bin" || return
    # Some cases ask the driver for too much on purpose, so its refusals are no finding.
    limited_check "$tool" --tool "$part" --error-exitcode 1 --report-api-errors no --print-limit 50 \
        "$POLYKERN" check --device "$device" --jobs 4 --sample "${SAMPLE[$part]}"
    status=$?
    if grep --quiet "Device not supported" "$log"; then
        skip "compute-sanitizer does not support the device on this machine"
    else
        return "$status"
    fi
}

part_compare() {
    local status
    limited "$XTASK" compare gpu --kit "$KIT" --device "$device" --json "${size[@]}" >"$out/compare.jsonl"
    status=$?
    # A suite that was cut short still has its finished cases.
    [[ -s $out/compare.jsonl ]] && "$XTASK" report "$out/compare.jsonl" >"$out/compare.md"
    return "$status"
}

device=cuda:0 out=${OUT:-results} size=() chosen=()
while (($#)); do
    case $1 in
    --device | --out)
        (($# > 1)) || bad_usage "$1 needs a value"
        printf -v "${1#--}" %s "$2"
        shift
        ;;
    --small) size=(--small) ;;
    -h | --help) usage && exit ;;
    *)
        [[ -n $1 && -v LIMITS[$1] ]] || bad_usage "unknown argument $1"
        chosen+=("$1")
        ;;
    esac
    shift
done
((${#chosen[@]})) || chosen=("${PARTS[@]}")

mkdir -p "$out" || exit 1
for part in "${PARTS[@]}"; do rm -f "$out/$part.txt"; done
rm -f "$out"/compare.{jsonl,md}
# A part that is stopped cannot remove its files, and the random model takes 2.5 GB.
TMPDIR=$(mktemp -d) || exit 1
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR POLYKERN_FALLBACK=deny

failed=0 verdicts=()
for part in "${chosen[@]}"; do
    echo "== $part, for at most ${LIMITS[$part]} s" >&2
    log=$out/$part.txt started=$SECONDS
    "part_$part" &>"$log"
    status=$? seconds=$((SECONDS - started))
    if ((status == 0)); then
        verdict=passed
    elif ((status == SKIPPED)); then
        verdict=skipped
    elif ((seconds >= LIMITS[$part])); then
        verdict="TIMED OUT" failed=1
    else
        verdict="FAILED ($status)" failed=1
    fi
    verdicts+=("$(printf '%-12s %-12s %3d s  %.160s' "$part" "$verdict" "$seconds" "$(tail -n 1 "$log")")")
done

{
    [[ -s $out/compare.jsonl ]] && "$XTASK" report --summary "$out/compare.jsonl" && echo
    printf '%s\n' "${verdicts[@]}"
    echo "$device: $( ((failed)) && echo FAILED || echo passed) in $SECONDS s; the results are in $out"
} | tee "$out/summary.txt"
exit "$failed"
