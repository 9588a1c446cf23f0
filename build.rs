//! Checks that libtorch matches tch, compiles the C++ shims and exports the run path.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

/// Each release of tch compiles against exactly one release of torch.
const PAIRS: [(&str, &str); 3] = [("0.24", "2.11"), ("0.26", "2.13"), ("0.27", "2.15")];

const SHIMS: &str = "src/shims.cpp";
const INCLUDED: [&str; 7] = [
    "src/ffi.h",
    "src/distributed/quiet.h",
    "src/device/shim.cpp",
    "src/distributed/shim.cpp",
    "src/model/shim.cpp",
    "src/model/torchvision.cpp",
    "src/training/shim.cpp",
];
const GLOO_SHIM: &str = "src/distributed/collectives/shim.cpp";

fn main() {
    for source in [SHIMS, GLOO_SHIM].iter().chain(&INCLUDED) {
        println!("cargo::rerun-if-changed={source}");
    }
    // Our JPEG decoder is written for these processors, and leaves what is unusual to libjpeg-turbo.
    let has_vectors =
        env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64" || arch == "aarch64");
    if has_vectors && env::var_os("CARGO_FEATURE_TURBOJPEG").is_some() {
        println!("cargo::rustc-cfg=own_jpeg");
    }
    if env::var_os("CARGO_FEATURE_DOC_ONLY").is_some() {
        println!("cargo::rustc-env=TCH_FEED_TORCH=unknown");
    } else if let Err(message) = build() {
        eprintln!("error: {message}");
        process::exit(1);
    }
}

fn build() -> Result<(), String> {
    let root = libtorch()?;
    let folder = |name, part| variable(name).map_or(root.clone(), PathBuf::from).join(part);
    let include = folder("LIBTORCH_INCLUDE", "include");
    let lib = folder("LIBTORCH_LIB", "lib");
    let lib = fs::canonicalize(&lib).map_err(|e| format!("{}: {e}; check LIBTORCH", lib.display()))?;
    let version = torch_version(&include)?;
    check_pairing(&version, &root)?;
    println!("cargo::rustc-env=TCH_FEED_TORCH={version}");

    let abi = variable("LIBTORCH_CXX11_ABI").unwrap_or_else(|| "1".into());
    let mut compiler = cc::Build::new();
    compiler
        .cpp(true)
        .std("c++20")
        .warnings(false)
        .include(&include)
        // As libtorch was built. Otherwise its headers check fields that the library never sets.
        .define("NDEBUG", None)
        .define("_GLIBCXX_USE_CXX11_ABI", abi.as_str())
        .define("GLOG_USE_GLOG_EXPORT", None);
    if env::var_os("CARGO_FEATURE_COLLECTIVES").is_some() {
        let mut gloo = compiler.clone();
        gloo.include(include.join("torch/csrc/api/include")).define("USE_C10D_GLOO", None).file(GLOO_SHIM);
        gloo.try_compile("tch_feed_gloo")
            .map_err(|e| format!("{e}\nthe feature collectives needs Gloo's headers; install libgloo-dev"))?;
    }
    compiler.file(SHIMS).try_compile("tch_feed_shim").map_err(|e| e.to_string())?;

    build_empty_libtorch(&compiler)?;

    // --exclude-libs keeps our static libjpeg and OpenJPEG from replacing those inside OpenSlide.
    let argument = format!("-Wl,-rpath,{},--exclude-libs,ALL", lib.display());
    println!("cargo::rustc-link-arg={argument}");
    println!("cargo::metadata=link_arg={argument}");
    Ok(())
}

/// See `src/model/umbrella.rs`.
fn build_empty_libtorch(compiler: &cc::Build) -> Result<(), String> {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("libtorch.so");
    let mut command = compiler.get_compiler().to_command();
    command
        .args(["-shared", "-nostdlib", "-Wl,-soname,libtorch.so", "-x", "c++", "/dev/null", "-o"])
        .arg(out);
    if command.status().is_ok_and(|status| status.success()) {
        Ok(())
    } else {
        Err(format!("{command:?} failed"))
    }
}

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

/// Finds libtorch where torch-sys does. Asking torch-sys would make this script wait for its
/// C++, which on a mismatch fails first and with pages of compiler errors.
fn libtorch() -> Result<PathBuf, String> {
    if variable("LIBTORCH_USE_PYTORCH").is_some() {
        let code = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";
        let output = Command::new("python3").args(["-c", code]).output().ok();
        return output
            .filter(|output| output.status.success())
            .map(|output| String::from_utf8_lossy(&output.stdout).trim().into())
            .ok_or("LIBTORCH_USE_PYTORCH is set, but python3 finds no torch".into());
    }
    let system = Path::new("/usr/lib/libtorch.so").exists().then(|| "/usr".into());
    variable("LIBTORCH")
        .or(system)
        .map(PathBuf::from)
        .ok_or("set LIBTORCH to a libtorch folder or to the `torch` folder of a PyTorch wheel".into())
}

fn torch_version(include: &Path) -> Result<String, String> {
    let header = include.join("torch/headeronly/version.h");
    let problem = || format!("{} gives no version; LIBTORCH must be torch 2.11 or newer", header.display());
    let text = fs::read_to_string(&header).map_err(|_| problem())?;
    let parts = ["MAJOR", "MINOR", "PATCH"].map(|part| {
        let prefix = format!("#define TORCH_VERSION_{part} ");
        text.lines().find_map(|line| line.strip_prefix(&prefix)).map(str::trim)
    });
    Ok(parts.into_iter().collect::<Option<Vec<_>>>().ok_or_else(problem)?.join("."))
}

/// A wheel has no `build-version` file, so torch-sys does not check it.
fn check_pairing(torch: &str, root: &Path) -> Result<(), String> {
    let (None, Some(tch)) = (variable("LIBTORCH_BYPASS_VERSION_CHECK"), locked_tch()) else {
        return Ok(());
    };
    let is = |version: &str, series: &str| version.starts_with(&format!("{series}."));
    match PAIRS.iter().find(|pair| is(&tch, pair.0)) {
        Some((_, needed)) if !is(torch, needed) => {
            let other = PAIRS.iter().find(|pair| is(torch, pair.1));
            let pin = other.map(|pair| format!(", or run `cargo update tch --precise {}.0`", pair.0));
            Err(format!(
                "tch {tch} needs torch {needed}, but {} is torch {torch}; point LIBTORCH at torch {needed}{}",
                root.display(),
                pin.unwrap_or_default()
            ))
        }
        _ => Ok(()),
    }
}

/// Cargo does not tell a build script which versions it chose, so read the lock file.
fn locked_tch() -> Option<String> {
    let own = option_env!("CARGO_PRIMARY_PACKAGE").map(|_| "CARGO_MANIFEST_DIR");
    let starts = own.into_iter().chain(["OUT_DIR", "PWD"]).filter_map(env::var_os);
    starts.map(PathBuf::from).find_map(|start| {
        start.ancestors().find_map(|folder| {
            let lock = fs::read_to_string(folder.join("Cargo.lock")).ok()?;
            let (_, rest) = lock.split_once("name = \"tch\"\nversion = \"")?;
            let version = rest.split('"').next()?;
            lock.contains("name = \"tch-feed\"").then(|| version.to_owned())
        })
    })
}
