# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing, and sets LIBTORCH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tch-feed

# Selects the tests that run on a real GPU. With the colons it matches a test's own name, and not its module's.
# shellcheck disable=SC2034
gpu_tests=::cuda_

say() { echo "tch-feed: $*" >&2; }

die() {
    say "$@"
    exit 1
}

has_gpu() { nvidia-smi -L 2>/dev/null | grep -q '^GPU'; }

install_packages() {
    local package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian, so install these yourself: $*"
        return
    fi
    for package in "$@"; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# The wheels on PyPI are built for CUDA 13, which needs driver 580 and a GPU of compute capability 7.5 or more.
require_cuda_13() {
    local driver capability problem=''
    while IFS=', ' read -r driver capability; do
        [[ $driver =~ ^[0-9]+\. ]] || continue
        # NVIDIA's compatibility package lets an older driver run it, and nvidia-smi then says so.
        if ((${driver%%.*} < 580)) && ! [[ $(nvidia-smi) =~ CUDA\ Version:\ 1[3-9] ]]; then
            problem="NVIDIA's driver 580 or newer, but this machine has $driver; update the driver, or"
        fi
        if [[ $capability =~ ^[0-9]+\.[0-9]$ ]] && ((${capability/./} < 75)); then
            problem="a GPU of compute capability 7.5 or more, but this one has $capability;"
        fi
    done < <(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader || nvidia-smi --query-gpu=driver_version --format=csv,noheader)
    [[ ! $problem ]] || die "torch $1 from PyPI needs $problem install a build of torch $1 for CUDA 12 from" \
        "https://download.pytorch.org/whl, and set LIBTORCH to its torch folder"
}

# Sets LIBTORCH to torch 2.15, 2.13 or 2.11 from the PyTorch wheel, kept in the user's cache. Without a GPU
# it takes only the two NVIDIA libraries that libtorch_cpu.so links: 1.2 GB in place of 5.5 GB.
install_libtorch() {
    local version=$1.0 flavour=cuda packages
    packages=("torch==$version")
    if has_gpu; then
        require_cuda_13 "$1"
    else
        flavour=cpu
        case $1 in
            2.15) packages+=(--no-deps nvidia-cuda-runtime==13.2.86 nvidia-cuda-cupti==13.2.86) ;;
            2.13 | 2.11) packages+=(--no-deps nvidia-cuda-runtime==13.0.96 nvidia-cuda-cupti==13.0.85) ;;
        esac
    fi
    local folder=$cache/torch-$version-$flavour
    if [[ ! -d $folder ]]; then
        python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
        say "installing torch $version into $folder"
        mkdir -p "$cache"
        rm -rf "$folder.partial"
        python3 -m pip install --quiet --no-compile --target "$folder.partial" "${packages[@]}" >&2
        mv "$folder.partial" "$folder"
    fi
    export LIBTORCH=$folder/torch
}

# What the default features need.
set_up_for_images() {
    PATH=$PATH:$HOME/.cargo/bin
    command -v cargo >/dev/null || die "Rust 1.90 or newer is needed; get it from https://rustup.rs"
    install_packages build-essential cmake nasm
    [[ -n ${LIBTORCH:-}${LIBTORCH_USE_PYTORCH:-} ]] || install_libtorch 2.15
}

# What all features need.
set_up() {
    set_up_for_images
    install_packages pkg-config libopenslide-dev libclang-dev libgloo-dev
}

# Prints the folder of the libtorch that the build uses.
libtorch_folder() {
    if [[ ${LIBTORCH_USE_PYTORCH:-} ]]; then
        python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])'
    else
        echo "$LIBTORCH"
    fi
}

# Prints the profile that ends Cargo.toml. Another crate needs it to reuse what the checkout has built.
release_profile() { sed -n '/^\[profile\.release/,$p' "$root/Cargo.toml"; }

# Sets `python` to an interpreter that has the packages of scripts/requirements/NAME.txt.
set_up_python() {
    local wanted=$root/scripts/requirements/$1.txt installed=$cache/python/$1.txt
    python=$cache/python/bin/python
    cmp -s "$wanted" "$installed" && return
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    say "installing the Python packages for $1 into $cache/python"
    [[ -x $python ]] || python3 -m venv "$cache/python"
    "$python" -m pip install --quiet --no-compile -r "$wanted" >&2
    cp "$wanted" "$installed"
}

# install_from_conda FOLDER PACKAGE...
install_from_conda() {
    command -v micromamba >/dev/null || die "micromamba is needed, to install ${*:2} from conda-forge"
    say "installing ${*:2} into $1"
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:2}" >&2
}

# Sets TCH_FEED_MINIO to conda-forge's build of the MinIO server, kept in the user's cache.
install_minio() {
    export TCH_FEED_MINIO=$cache/minio/bin/minio
    [[ ! -x $TCH_FEED_MINIO ]] || return 0
    install_from_conda "$cache/minio" minio-server
}

# Sets TCH_FEED_AZURITE to Microsoft's emulator of Azure's storage, kept in the user's cache.
install_azurite() {
    export TCH_FEED_AZURITE=$cache/azurite/node_modules/.bin/azurite-blob
    [[ ! -x $TCH_FEED_AZURITE ]] || return 0
    command -v npm >/dev/null || install_packages npm
    say "installing Azurite into $cache/azurite"
    npm install --silent --prefix "$cache/azurite" azurite@3 >&2
}

# Moves into a copy of the checkout that is pinned to torch 2.11 or 2.13, and to its tch. The copy keeps
# its own build between runs, and the checkout's lock file stays as it is.
enter_older_pair() {
    local copy=$cache/with-torch-$1
    local -A tch=([2.11]=0.24.0 [2.13]=0.26.0)
    unset LIBTORCH_USE_PYTORCH CARGO_TARGET_DIR
    install_libtorch "$1"
    mkdir -p "$copy"
    find "$copy" -mindepth 1 -maxdepth 1 ! -name target -exec rm -rf {} +
    tar -C "$root" --exclude ./target --exclude ./.git -c . | tar -C "$copy" -x --touch
    cd "$copy" || exit
    cargo update --quiet tch --precise "${tch[$1]}"
}
