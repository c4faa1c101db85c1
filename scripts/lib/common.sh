# shellcheck shell=bash
# Shared by every script: where things are, and installing what is missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${CELLSYNC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cellsync}
export ROOT CACHE
# Abseil's headers poison memory that Debian 13's compiled Abseil then hands out as it is.
export ASAN_OPTIONS=allow_user_poisoning=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_packages() {
  need_packages g++ cmake ninja-build ccache mold pkgconf protobuf-compiler \
    libabsl-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libgmock-dev libgmp-dev \
    libgtest-dev libhiredis-dev libicu-dev libjemalloc-dev libmicrohttpd-dev libpg-query-dev libpq-dev libpqxx-dev \
    libprotobuf-c-dev libprotobuf-dev librapidcheck-dev librdkafka-dev libre2-dev libsimdjson-dev \
    libspdlog-dev libssl-dev libsystemd-dev libtomlplusplus-dev libuv1-dev nlohmann-json3-dev prometheus-cpp-dev \
    tzdata zlib1g-dev
}

# Configures a CMake preset and builds the named targets.
build_preset() {
  local preset=$1
  shift
  need_build_packages
  # These let a checkout in another folder use the same cached objects.
  export CCACHE_DIR=${CCACHE_DIR:-$CACHE/ccache} CCACHE_BASEDIR=$ROOT CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros
  (cd "$ROOT" && cmake --preset "$preset" --log-level=WARNING >/dev/null &&
    cmake --build --preset "$preset" --parallel "$(nproc)" --target "$@")
}

# Puts the Python tools of the tests and linters on PATH.
need_python() {
  local requirements=$ROOT/tests/requirements.txt venv
  venv=$CACHE/python-$(sha256sum <"$requirements" | cut -c1-12)
  if [[ ! -e $venv/complete ]]; then
    need_packages python3-venv
    say "Installing the Python packages of tests/requirements.txt into $venv"
    /usr/bin/python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --requirement "$requirements"
    touch "$venv/complete"
  fi
  export PATH=$venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1
}

# Fetches a POM's dependencies once, and prints their folder: need_jars NAME POM
need_jars() {
  local jars download
  jars=$CACHE/$1-$(sha256sum <"$2" | cut -c1-12)
  echo "$jars"
  [[ ! -d $jars ]] || return 0
  command -v mvn >/dev/null || need_packages maven
  say "Fetching $1 with Maven into $jars"
  mkdir -p "$CACHE"
  download=$(mktemp -d "$CACHE/download.XXXXXX")
  cp "$2" "$download/pom.xml"
  mvn --quiet --batch-mode --file "$download/pom.xml" -DoutputDirectory="$download/jars" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2 ||
    die "Maven could not fetch $1"
  # Another script may have finished the same download meanwhile.
  mv -T "$download/jars" "$jars" 2>/dev/null || true
  rm -rf "$download"
}

# Installs a package of conda-forge once: need_conda FOLDER PACKAGE
need_conda() {
  local folder=$1 package=$2
  [[ ! -e $folder/complete ]] || return 0
  command -v micromamba >/dev/null ||
    die "$package is installed with micromamba, which is not on PATH; install micromamba," \
      "or unset CELLSYNC_POSTGRES_VERSION and CELLSYNC_REDIS_SERVER to use Debian's servers"
  (
    # PostgreSQL's own user must be able to read it.
    umask 022
    mkdir -p "${folder%/*}"
    # An installation cannot be moved into place, so scripts that want the same one take turns.
    exec 9>"$folder.lock"
    flock 9
    [[ ! -e $folder/complete ]] || exit 0
    say "Installing $package with micromamba into $folder"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
      "$package" >&2 || die "micromamba could not install $package"
    touch "$folder/complete"
  )
}

# Puts the packages of the Node.js example on NODE_PATH.
need_node() {
  local manifest=$ROOT/config/examples/clients/kafka/package.json folder
  folder=$CACHE/node-$(sha256sum <"$manifest" | cut -c1-12)
  command -v npm >/dev/null || need_packages npm
  if [[ ! -e $folder/complete ]]; then
    say "Installing the packages of the Node.js example into $folder"
    install -D -m 644 "$manifest" "$folder/package.json"
    (cd "$folder" && npm install --silent --ignore-scripts && touch complete)
  fi
  export NODE_PATH=$folder/node_modules
}
