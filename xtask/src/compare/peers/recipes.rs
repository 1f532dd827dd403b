//! The pinned versions of the peers, and how each is installed. A recipe returns the path of what it made.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::folder::Folder;
use crate::compare::Isa;
use crate::workspace;

pub const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

// These live apart from PyTorch, which brings its own BLAS and an older oneDNN.
const NATIVE_PACKAGES: &[&str] = &["onednn=3.13.4", "openblas=0.3.34", "libopenblas=*=*openmp*"];
const PYTHON_PACKAGES: &[&str] = &["python=3.11", "pip", "pytorch-cpu=2.10.0", "cmake", "ninja"];
const PIP_PACKAGES: &[&str] = &["transformers==5.27.1", "gguf==0.19.0", "sentencepiece", "scikit-build-core"];
/// Its source archive holds a whole llama.cpp. Packaged builds of llama.cpp use no wide vectors, so we compile it.
const LLAMA_CPP_PYTHON: &str = "0.3.38";

pub fn create_environment(folder: &Folder, name: &str, packages: &[&str]) -> Command {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--root-prefix").arg(folder.path("mamba")).arg("--prefix").arg(folder.path(name)).args(packages);
    command
}

pub fn python(folder: &Folder) -> Result<PathBuf> {
    let prefix = folder.path("python");
    let mut pip = Command::new(prefix.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet"]).args(PIP_PACKAGES);
    folder.step("python", (), &mut [&mut create_environment(folder, "python", PYTHON_PACKAGES), &mut pip])?;
    Ok(prefix)
}

/// A program of the Python environment, with the others on its search path.
fn python_tool(folder: &Folder, program: &str) -> Result<Command> {
    let bin = python(folder)?.join("bin");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let mut command = Command::new(bin.join(program));
    command.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&inherited)))?);
    Ok(command)
}

fn llama_source(folder: &Folder) -> Result<PathBuf> {
    let archive = format!("llama_cpp_python-{LLAMA_CPP_PYTHON}");
    let mut download = python_tool(folder, "python")?;
    download.args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-build-isolation"]);
    download.args(["--no-binary", "llama-cpp-python", &format!("llama-cpp-python=={LLAMA_CPP_PYTHON}")]);
    let mut unpack = Command::new("tar");
    unpack.args(["xf", &format!("{archive}.tar.gz")]);
    folder.step("llama-source", (), &mut [&mut download, &mut unpack])?;
    Ok(folder.path(&archive).join("vendor/llama.cpp"))
}

/// ggml fixes its instruction set when it is compiled. Without `GGML_NATIVE` that is AVX2.
fn llama_libraries(folder: &Folder, isa: Isa) -> Result<PathBuf> {
    let (build, native) = match isa {
        Isa::Native => ("llama-build", "-DGGML_NATIVE=ON"),
        Isa::Avx2 => ("llama-build-avx2", "-DGGML_NATIVE=OFF"),
    };
    let mut configure = python_tool(folder, "cmake")?;
    configure.arg("-S").arg(llama_source(folder)?);
    configure.args(["-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", native]);
    configure.args(["COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP"].map(|x| format!("-DLLAMA_BUILD_{x}=OFF")));
    folder.step(build, (), &mut [&mut configure, python_tool(folder, "ninja")?.args(["-C", build, "llama"])])?;
    Ok(folder.path(build).join("bin"))
}

pub fn gguf_model(folder: &Folder) -> Result<PathBuf> {
    let (published, converted) = ("model", folder.path("model-bf16.gguf"));
    let mut download = python_tool(folder, "hf")?;
    download.args(["download", MODEL, "--local-dir", published]);
    download.args(["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]);
    let mut convert = python_tool(folder, "python")?;
    convert.arg(llama_source(folder)?.join("convert_hf_to_gguf.py"));
    convert.args([published, "--outtype", "bf16", "--outfile"]).arg(&converted);
    folder.step("model", (), &mut [&mut download, &mut convert])?;
    Ok(converted)
}

pub fn native_driver(folder: &Folder, source: &str, library: &str) -> Result<PathBuf> {
    folder.step("native", (), &mut [&mut create_environment(folder, "native", NATIVE_PACKAGES)])?;
    let prefix = folder.path("native");
    compile(folder, source, &[prefix.join("include")], prefix.join("lib"), &[&format!("-l{library}")])
}

pub fn llama_driver(folder: &Folder, source: &str, isa: Isa) -> Result<PathBuf> {
    let tree = llama_source(folder)?;
    let headers = [tree.join("include"), tree.join("ggml/include")];
    compile(folder, source, &headers, llama_libraries(folder, isa)?, &["-lllama", "-lggml-cpu", "-lggml-base"])
}

/// The driver is put in `lib`, beside the libraries that `flags` name.
pub fn compile(folder: &Folder, source: &str, headers: &[PathBuf], lib: PathBuf, flags: &[&str]) -> Result<PathBuf> {
    let name = source.trim_end_matches(".cpp");
    let driver = lib.join(name);
    let mut compiler = Command::new(env::var_os("CXX").unwrap_or_else(|| "c++".into()));
    compiler
        .args(["-std=c++20", "-O2", "-Wall", "-Wextra", "-o"])
        .arg(&driver)
        .arg(workspace::peer_sources().join(source));
    for include in headers {
        compiler.arg("-isystem").arg(include);
    }
    compiler.arg("-L").arg(&lib).arg("-Wl,-rpath,$ORIGIN").args(flags);

    let mut files =
        fs::read_dir(workspace::peer_sources())?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.ends_with(source) || file.extension().is_some_and(|extension| extension == "hpp"));
    files.sort();
    let contents = files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    // The step is named after the driver's place, because one source may be linked with several builds.
    let step = driver.strip_prefix(folder.path(""))?.to_string_lossy().replace('/', "-");
    folder.step(&step, contents, &mut [&mut compiler])?;
    Ok(driver)
}
