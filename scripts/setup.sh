# shellcheck shell=bash
# Set-up that scripts/wick and scripts/test share.

cache=${XDG_CACHE_HOME:-~/.cache}/wick
PATH=$cache/cmake/bin:$PATH:$cache/cuda/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then "${command[@]}"; else sudo "${command[@]}"; fi
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]; }

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

# Installs those of the named packages that are missing. What apt cannot supply is passed over,
# because CMake fetches libraries itself and `need` reports programs.
install_packages() {
  have apt-get || return 0
  local package missing=() offered=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) && ! { have sudo && sudo true; }; then
    say "without root, going on without these packages: ${missing[*]}"
    return
  fi
  say "installing ${missing[*]}"
  # One broken third-party source fails the update, and yet the others are refreshed.
  apt_get update || say "going on with the package lists as they are"
  for package in "${missing[@]}"; do
    if is_offered "$package"; then offered+=("$package"); else say "apt has no $package"; fi
  done
  ((${#offered[@]} == 0)) || apt_get install --no-install-recommends --no-remove "${offered[@]}"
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

# Ubuntu 22.04 packages CMake 3.22.
ensure_cmake() {
  have cmake && at_least "$(cmake --version | awk 'NR == 1 { print $3 }')" 3.25 && return
  say "installing CMake in $cache/cmake"
  create_venv "$cache/cmake"
  "$cache/cmake/bin/python" -m pip install --quiet 'cmake>=3.25,<4'
  hash -r
}

# Ubuntu 22.04 defaults to GCC 11, and offers 12.
ensure_compiler() {
  [[ -z ${CXX:-} ]] || return 0
  need c++
  at_least "$(c++ -dumpversion)" 12 && return
  install_packages g++-12
  need g++-12
  export CC=gcc-12 CXX=g++-12
}

# Installs what the binary is built with.
install_build_tools() {
  local packages=(ca-certificates cmake g++ git ninja-build libboost-dev libcli11-dev libfmt-dev
    libhwy-dev libpcre2-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev)
  # libcurl's flavours conflict with each other, and any of them will do.
  is_installed libcurl4-gnutls-dev || is_installed libcurl4-nss-dev || packages+=(libcurl4-openssl-dev)
  install_packages "${packages[@]}"
  need ninja
  ensure_compiler
  ensure_cmake
}

# Installs the NVIDIA packages that `wick doctor` asks for. wick finds them through the PATH.
install_gpu_libraries() {
  local packages
  mapfile -t packages < <("$1" doctor | grep -oP '(?<=pip install )nvidia-[a-z0-9-]+' | sort -u)
  ((${#packages[@]})) || return 0
  say "installing ${packages[*]} in $cache/cuda"
  create_venv "$cache/cuda" && "$cache/cuda/bin/python" -m pip install --quiet "${packages[@]}"
}
