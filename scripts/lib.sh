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

want_tomcat() {
    want /usr/share/java/{tomcat10-catalina.jar:libtomcat10-java,HikariCP.jar:libhikaricp-java,postgresql.jar:libpostgresql-jdbc-java} \
        /usr/lib/postgresql:postgresql
}

# Tests run these JDKs as other users, so root keeps them outside its home.
if is_root; then default_jdks=/opt/rattach-jdks; else default_jdks=$target_dir/jdks; fi
export RATTACH_JDKS=${RATTACH_JDKS:-$default_jdks}

# unpack_debian SUITE ROOT PACKAGE...  Unpacks packages from this machine's Debian mirror into ROOT, and installs nothing.
# They are for the architecture in $debian_arch, if that is set.
unpack_debian() (
    suite=$1 root=$2
    # shellcheck disable=SC2016 # apt fills these in.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1)
    [ -n "$mirror" ] || { echo "This needs a Debian mirror; run apt-get update" >&2; exit 1; }
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    cd "$state" && mkdir -p lists/partial "$root" && touch status || exit 1
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
    apt=(apt-get -qq -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=- -o "APT::Sandbox::User=$(id -un)")
    [ -z "${debian_arch:-}" ] || apt+=(-o "APT::Architecture=$debian_arch" -o "APT::Architectures=$debian_arch")
    "${apt[@]}" update && "${apt[@]}" download "${@:3}" || exit 1
    for package in *.deb; do dpkg-deb -x "$package" "$root" || exit 1; done
)

# want_debian_jdk VERSION  The newest JDKs are only in Debian sid, and need its C library, so their launchers are patched.
want_debian_jdk() {
    local root=$RATTACH_JDKS/sid-$1 link program
    local home=$root/usr/lib/jvm/java-$1-openjdk-amd64 libraries=$root/usr/lib/x86_64-linux-gnu
    [ ! -x "$RATTACH_JDKS/jdk$1/bin/java" ] || return 0
    want patchelf:patchelf || return 1
    echo "Installing JDK $1 in $RATTACH_JDKS" >&2
    unpack_debian sid "$root" "openjdk-$1-"{jre,jdk}-headless libc6 libstdc++6 libgcc-s1 zlib1g || return 1
    while read -r link; do
        ln -sfn "$root$(readlink "$link")" "$link"
    done < <(find "$home" -type l -lname '/etc/*')
    for program in "$home"/bin/* "$home/lib/jspawnhelper"; do
        patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath \
            --set-rpath "\$ORIGIN/../lib:$libraries" "$program" || return 1
    done
    ln -sfn "$home" "$RATTACH_JDKS/jdk$1"
}

# Installs the JDK matrix from conda-forge and Debian, and fails if that takes a micromamba that is not there.
want_matrix() {
    local pair name version home
    want_debian_jdk 26 && want_debian_jdk 27 || return 1
    for pair in 8:8.0.472 8u192:8.0.192 9:9.0.7 11:11.0.30 17:17.0.18 21:21.0.10 25:25.0.2; do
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

# want_machine DEBIAN-ARCH  Unpacks the kernel and the shell of the emulated machine beside the JDKs.
want_machine() {
    local root=$RATTACH_JDKS/machine-$1 debian_arch=$1
    [ ! -e "$root/vmlinuz" ] || return 0
    echo "Unpacking a kernel in $root" >&2
    # The kernel's package has its version in its name, so it is found through the one that depends on it.
    unpack_debian trixie "$root" busybox-static "?reverse-depends(?exact-name(linux-image-cloud-$1))" &&
        mv "$root"/boot/vmlinuz-* "$root/vmlinuz"
}

# Unpacks the JREs of the emulated aarch64 machine, and the libraries that they need, into one root.
want_arm_jres() {
    local root=$RATTACH_JDKS/sid-arm64 debian_arch=arm64
    [ ! -e "$root/complete" ] || return 0
    echo "Unpacking JREs for aarch64 in $root" >&2
    unpack_debian sid "$root" openjdk-{11,17,21,25,26,27}-jre-headless libc6 libstdc++6 libgcc-s1 zlib1g &&
        touch "$root/complete"
}

# for_arm COMMAND...  Runs a command in which cargo can build for aarch64. It uses conda-forge's toolchain if the
# installed one lacks that standard library.
for_arm() (
    want aarch64-linux-gnu-gcc:gcc-aarch64-linux-gnu /usr/aarch64-linux-gnu/lib/libc.a:libc6-dev-arm64-cross || exit 1
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    if [ ! -d "$(rustc --print target-libdir --target aarch64-unknown-linux-gnu)" ]; then
        toolchain=$RATTACH_JDKS/rust-aarch64
        has micromamba || { echo "Run: rustup target add aarch64-unknown-linux-gnu" >&2; exit 1; }
        [ -x "$toolchain/bin/cargo" ] || micromamba create -q -y -p "$toolchain" -c conda-forge --no-deps rust=1.94.0 \
            rust-std-x86_64-unknown-linux-gnu=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 >&2 || exit 1
        PATH=$toolchain/bin:$PATH
    fi
    "$@"
)

# Builds the binary that the tests run on the emulated aarch64 machine.
build_for_emulator() {
    for_arm cargo build --locked --bin rattach --profile emulated --target aarch64-unknown-linux-gnu
}

# build_static ARCH  Builds the release binary, a static PIE, and prints its path.
build_static() {
    local target=$1-unknown-linux-gnu flags=(-C target-feature=+crt-static)
    # For aarch64 rustc passes -static -no-pie, which no later option of gcc overrides. A specs file removes them.
    if [ "$1" = aarch64 ]; then
        mkdir -p "$target_dir"
        echo $'*self_spec:\n+ %<static %<no-pie -static-pie' >"$target_dir/static-pie.specs"
        flags+=(-C "link-arg=-specs=$target_dir/static-pie.specs")
    else
        # This saves 110 kB. The aarch64 linker is too old for it.
        flags+=(-C "link-arg=-Wl,-z,pack-relative-relocs")
    fi
    cargo rustc --locked --release --bin rattach --target "$target" -- "${flags[@]}" >&2 &&
        echo "$target_dir/$target/release/rattach"
}
