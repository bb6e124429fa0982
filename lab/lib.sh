# What the lab's scripts share: where things are cached, and how they are fetched.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit

LAB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=${LAB_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/k8s-lab}
IMAGES=${LAB_IMAGES:-${XDG_CACHE_HOME:-$HOME/.cache}/k8s-lab-images}
export LAB TOOLS IMAGES PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

say() { echo "lab: $*" >&2; }
die() { say "$@"; exit 1; }
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2; exit 2; }
need_root() { ((EUID == 0)) || die "$1 needs root"; }

# cached DIR BUILD [INPUT...] runs the function BUILD with the inputs in an empty DIR, unless DIR was
# built from the same recipe: BUILD's text, the inputs, and the contents of those that are files.
cached() (
  local dir=$1 build=$2 input recipe
  shift 2
  recipe=$({
    declare -f "$build"
    for input; do if [[ $input == /* && -f $input ]]; then cat "$input"; else echo "$input"; fi; done
  } | sha256sum)
  mkdir -p "$(dirname "$dir")"
  exec 9>"$dir.lock"
  flock 9
  [[ -f $dir/.recipe && $(<"$dir/.recipe") == "$recipe" ]] && return
  rm -rf --one-file-system "$dir"
  mkdir "$dir"
  cd "$dir" || exit
  "$build" "$@" >&2 9>&-
  echo "$recipe" >"$dir/.recipe"
)

# apt_install FILE_OR_PROGRAM:PACKAGE... installs only what is missing, so a containerd of Docker's stays.
apt_install() {
  local pair missing=()
  for pair; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
  ((${#missing[@]})) || return 0
  need_root "installing ${missing[*]}"
  say "installing ${missing[*]}"
  flock /run/lock/k8s-lab-apt apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive flock /run/lock/k8s-lab-apt \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null
}

# apt with its state in the current folder, which needs no root.
private_apt() {
  mkdir -p apt/lists/partial apt/cache
  apt-get -qq -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache" \
    -o "APT::Sandbox::User=$(id -un)" "$@"
}

# Prints a sources.list line for the release $1, on the mirror that this machine uses. apt is asked,
# since it reads both formats of sources and knows Debian's archive from others.
debian_source() {
  local mirror
  private_apt update >/dev/null
  # shellcheck disable=SC2016
  mirror=$(private_apt indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p)
  rm -r apt
  [[ $mirror ]] || die "apt's sources name no mirror of Debian"
  echo "deb $mirror $1 main"
}

# unpack_deb RELEASE PACKAGE unpacks the package into the current folder.
unpack_deb() {
  debian_source "$1" >sources.list
  local only=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  private_apt "${only[@]}" update >/dev/null
  private_apt "${only[@]}" download "$2"
  dpkg -x "$2"_*.deb .
  rm -r apt sources.list "$2"_*.deb
}

# Debian's Python comes without pip, which can run from its own wheel.
pip() {
  local program=(-m pip)
  if ! python3 -m pip --version >/dev/null 2>&1; then
    cached "$TOOLS/pip" unpack_deb trixie python3-pip-whl
    program=("$(echo "$TOOLS"/pip/usr/share/python-wheels/pip-*.whl)/pip")
  fi
  PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 python3 "${program[@]}" "$@"
}

# Makes the current folder a Python environment with the packages given.
venv() {
  say "installing $*"
  python3 -m venv --without-pip .
  pip --python "$PWD/bin/python" install --quiet --no-compile "$@"
}

# Makes ./env a conda-forge environment with the packages given.
conda_env() {
  say "installing $*"
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/env" --override-channels --channel conda-forge "$@"
  else
    cached "$TOOLS/rattler" venv py-rattler==0.30.0
    "$TOOLS/rattler/bin/python" "$LAB/conda_env.py" "$PWD/env" "$@"
  fi
}

# Puts programs on the lab's PATH.
link() {
  mkdir -p "$TOOLS/bin"
  local program
  for program; do
    [[ $(readlink "$TOOLS/bin/${program##*/}") == "$program" ]] || ln -sf "$program" "$TOOLS/bin/"
  done
}
