#!/usr/bin/env bash
# Installs what the GPU back end's proofs need into `.cache/`, and prints the `export` lines that let the tests find it:
#
#     eval "$(.ci/gpu-tools.sh)"
#     POLYKERN_REQUIRE_PROOFS=1 cargo test --package polykern-gpu
#
# NVRTC and hipRTC compile without a GPU. It expects Python and micromamba; the stand-in CUDA driver also needs g++.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly CACHE=$PWD/.cache
readonly NVIDIA=(nvidia-cuda-nvrtc==13.0.88)
readonly AMD=(hip-runtime-amd=6.3.3 rocm-device-libs)

# install_once FOLDER INSTALLER PACKAGE...: fills FOLDER, unless it already holds just these packages.
install_once() {
    local folder=$1 installer=$2
    shift 2
    if [[ ! -f $folder/.packages || $(<"$folder/.packages") != "$*" ]]; then
        rm -rf "$folder"
        "$installer" "$folder" "$@" >&2
        echo "$*" >"$folder/.packages"
    fi
}

from_conda() {
    micromamba create --yes --quiet --override-channels --channel conda-forge --root-prefix "$CACHE/mamba" --prefix "$@"
}

from_pip() {
    python3 -m pip install --quiet --disable-pip-version-check --root-user-action ignore --target "$@"
}

install_once "$CACHE/nvrtc" from_pip "${NVIDIA[@]}"
install_once "$CACHE/rocm" from_conda "${AMD[@]}"

# These are the vendors' own variables for where a toolkit is, and the back end looks there first.
printf 'export CUDA_PATH=%q\n' "$CACHE/nvrtc/nvidia/cu13"
printf 'export ROCM_PATH=%q\n' "$CACHE/rocm"
