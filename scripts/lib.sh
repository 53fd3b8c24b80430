# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the project.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

has() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }

has cargo || { echo "Install Rust first: https://rustup.rs" >&2; exit 1; }
target_dir=${CARGO_TARGET_DIR:-$PWD/target}

# want PROGRAM-OR-FILE:PACKAGE...  Installs the Debian packages of those that are missing, and fails if it cannot.
want() {
    local missing=() pair as_root=()
    for pair; do
        has "${pair%%:*}" || [ -e "${pair%%:*}" ] || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    is_root || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    if ! { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"; } >&2; then
        echo "Could not install: ${missing[*]}" >&2
        return 1
    fi
}

want_compilers() { want cc:build-essential javac:default-jdk-headless; }

# Tests run these JDKs as other users, so root keeps them outside its home.
if is_root; then default_jdks=/opt/rattach-jdks; else default_jdks=$target_dir/jdks; fi
export RATTACH_JDKS=${RATTACH_JDKS:-$default_jdks}

# Installs the JDK matrix from conda-forge, and fails if that takes a micromamba that is not there.
want_matrix() {
    local pair name version home
    for pair in 8:8.0.472 8u192:8.0.192 11:11.0.30 17:17.0.18 21:21.0.10 25:25.0.2; do
        name=jdk${pair%:*} version=${pair#*:}
        [ ! -x "$RATTACH_JDKS/$name/bin/java" ] || continue
        has micromamba || return 1
        echo "Installing JDK $version in $RATTACH_JDKS" >&2
        micromamba create -q -y -p "$RATTACH_JDKS/$version" -c conda-forge --no-deps "openjdk=$version" >&2 || return 1
        home=$version
        [ ! -d "$RATTACH_JDKS/$version/lib/jvm" ] || home=$version/lib/jvm
        ln -sfn "$home" "$RATTACH_JDKS/$name"
    done
}

# build_static ARCH  Builds the release binary, and prints its path.
# At a fixed address it has nothing to relocate, which is a twentieth of a short call.
build_static() {
    local target=$1-unknown-linux-gnu
    cargo rustc --locked --release --bin rattach --target "$target" -- \
        -C target-feature=+crt-static -C relocation-model=static >&2 && echo "$target_dir/$target/release/rattach"
}
