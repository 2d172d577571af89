# shellcheck shell=bash
# Set-up that the scripts share.

cache=${XDG_CACHE_HOME:-~/.cache}/wick
python=$cache/python/bin/python # That of the tests.
PATH=$cache/cmake/bin:$PATH:$cache/cuda/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

has_gpu() { [[ -e /dev/nvidiactl ]]; }

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 "$@"; }

# Scripts name packages as Debian does. This gives the names that Fedora and Red Hat have, if any.
rpm_names() {
  case $1 in
    g++) echo gcc-c++ ;;
    g++-12) echo gcc-toolset-13-gcc-c++ ;;
    clang-19) echo clang19 ;;
    clang-format-19) echo clang19-tools-extra ;;
    clang-tidy-22) echo clang22-tools-extra ;;
    ffmpeg) echo ffmpeg-free ;;
    libavformat-dev | libswresample-dev) echo "${1%-dev}-free-devel" ;;
    libbenchmark-dev) echo google-benchmark-devel ;;
    libclang-rt-19-dev) echo compiler-rt19 ;;
    libcurl4-*) echo libcurl-devel ;;
    libedit-dev) echo libedit-devel ;;
    libhwy-dev) echo highway-devel ;;
    openmpi-bin) echo openmpi ;;
    llvm-19) echo llvm19 ;;
    libssl-dev) echo openssl-devel ;;
    nlohmann-json3-dev) echo json-devel ;;
    python3-dev) echo python3-devel ;;
    python3-venv) ;;
    shellcheck) echo ShellCheck ;;
    zlib1g-dev) echo zlib-devel ;;
    lib*-dev) echo "${1#lib}el" ;;
    *) echo "$1" ;;
  esac
}

is_installed() {
  if have apt-get; then
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
  else
    rpm --query --whatprovides --quiet "$1" 2>/dev/null
  fi
}

install_with_apt() {
  # One broken third-party source fails the update, and yet the others are refreshed.
  apt_get update || say "going on with the package lists as they are"
  local package offered=()
  for package; do
    if [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then
      offered+=("$package")
    else
      say "apt has no $package"
    fi
  done
  ((${#offered[@]} == 0)) || apt_get install --no-install-recommends --no-remove "${offered[@]}"
}

install_with_dnf() {
  # In dnf 4 and 5 alike, this option passes over the packages that no repository has.
  as_root dnf install -y --setopt=strict=0 --setopt=install_weak_deps=0 "$@" || say "going on without them"
}

# Installs those of the named packages that are missing. What the system cannot supply is passed
# over, because CMake fetches libraries itself and `need` reports programs.
install_packages() {
  local package wanted=("$@") missing=()
  if ! have apt-get; then
    have dnf || return 0
    read -ra wanted <<<"$(for package; do rpm_names "$package"; done | tr '\n' ' ')"
  fi
  for package in "${wanted[@]}"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) && ! { have sudo && sudo true; }; then
    say "without root, going on without these packages: ${missing[*]}"
    return
  fi
  say "installing ${missing[*]}"
  if have apt-get; then install_with_apt "${missing[@]}"; else install_with_dnf "${missing[@]}"; fi
}

need() {
  local program
  for program; do have "$program" || die "$program is missing; install it, and run this again"; done
}

create_venv() {
  install_packages python3 python3-venv
  need python3
  python3 -m venv "$1"
}

# install_from_pip PROGRAM REQUIREMENT
install_from_pip() {
  say "installing $1 in $cache/cmake"
  [[ -x $cache/cmake/bin/python ]] || create_venv "$cache/cmake"
  "$cache/cmake/bin/python" -m pip install --quiet "$2"
  hash -r
}

# Ubuntu 22.04 packages CMake 3.22, and Red Hat has Ninja only in a repository that is switched off.
ensure_cmake_and_ninja() {
  have ninja || install_from_pip Ninja ninja
  have cmake && at_least "$(cmake --version | awk 'NR == 1 { print $3 }')" 3.25 && return
  install_from_pip CMake 'cmake>=3.25,<4'
}

# Ubuntu 22.04 and Red Hat 8 and 9 default to an older GCC than 12, and offer a newer one.
ensure_compiler() {
  [[ -z ${CXX:-} ]] || return 0
  need c++
  at_least "$(c++ -dumpversion)" 12 && return
  install_packages g++-12
  if have apt-get; then
    export CC=gcc-12 CXX=g++-12
  else
    export CC=/opt/rh/gcc-toolset-13/root/usr/bin/gcc CXX=/opt/rh/gcc-toolset-13/root/usr/bin/g++
  fi
  need "$CXX"
}

# Paths are made relative, so that build folders share what they compile alike.
use_ccache() {
  have ccache || return 0
  export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
}

# Installs what the binary is built with.
install_build_tools() {
  local packages=(ca-certificates cmake g++ git ninja-build libavformat-dev libboost-dev libcli11-dev
    libedit-dev libfmt-dev libhwy-dev libpcre2-dev libswresample-dev libutf8proc-dev nlohmann-json3-dev
    zlib1g-dev)
  # libcurl's flavours conflict with each other, and any of them will do.
  is_installed libcurl4-gnutls-dev || is_installed libcurl4-nss-dev || packages+=(libcurl4-openssl-dev)
  install_packages "${packages[@]}" libssl-dev
  ensure_compiler
  ensure_cmake_and_ninja
}

# Installs the NVIDIA packages that `wick doctor` asks for. wick finds them through the PATH.
install_gpu_libraries() {
  local packages
  mapfile -t packages < <("$1" doctor | grep -oP '(?<=pip install )nvidia-[a-z0-9-]+' | sort -u)
  ((${#packages[@]})) || return 0
  say "installing ${packages[*]} in $cache/cuda"
  create_venv "$cache/cuda" && "$cache/cuda/bin/python" -m pip install --quiet "${packages[@]}"
}

toolkit_has_nvrtc() {
  local folder
  for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [[ $folder ]] && compgen -G "$folder/lib64/libnvrtc.so.1[23]" >/dev/null; then return; fi
  done
  [[ $(PATH=$PATH:/sbin ldconfig -p) =~ libnvrtc\.so\.1[23] ]]
}

# The tests compile the GPU kernels even where there is no GPU.
install_nvrtc() {
  toolkit_has_nvrtc && return
  local folder=$cache/nvrtc/nvidia/cu13/lib
  if [[ ! -f $folder/libnvrtc.so.13 ]]; then
    "$python" -m pip install --quiet --upgrade --target "$cache/nvrtc" 'nvidia-cuda-nvrtc==13.*'
  fi
  export WICK_CUDA_LIBRARY_PATH=${WICK_CUDA_LIBRARY_PATH:+$WICK_CUDA_LIBRARY_PATH:}$folder
}

# The tests compare wick's own declarations with NVIDIA's. Without a toolkit, they take the headers
# out of NVIDIA's wheels.
install_cuda_headers() {
  local header lacking=
  for header in cublasLt.h cudnn_graph.h nccl.h; do
    [[ -f ${CUDA_HOME:-/usr/local/cuda}/include/$header || -f /usr/include/$header ]] || lacking=1
  done
  [[ $lacking ]] || return 0
  export WICK_CUDA_HEADERS=$cache/cuda-headers
  [[ ! -d $WICK_CUDA_HEADERS ]] || return 0
  local wheels=$cache/cuda-wheels
  "$python" -m pip install --quiet --no-deps --upgrade --target "$wheels" \
    nvidia-{cublas,cuda-crt,cuda-nvrtc,cuda-runtime}'==13.*' nvidia-{cudnn,nccl}-cu13
  mkdir -p "$wheels/include"
  cp -r "$wheels"/nvidia/*/include/* "$wheels/include"
  mv "$wheels/include" "$WICK_CUDA_HEADERS"
  rm -r "$wheels"
}

# check_skips REPORT...
check_skips() {
  local conditions=()
  has_gpu || conditions+=(--when no-gpu)
  [[ ${WICK_TEST_DATA:-} ]] || conditions+=(--when no-data)
  "$python" scripts/check_skips.py "${conditions[@]}" "$@"
}

# Puts llama.cpp's programs on the PATH, if micromamba is there to install them.
install_llama_cpp() {
  PATH=$PATH:$cache/llama.cpp/bin
  if ! have llama-quantize && have micromamba; then
    micromamba create -y -q -p "$cache/llama.cpp" -c conda-forge 'llama.cpp=9222=cpu*'
  fi
}
