# shellcheck shell=bash
# Helpers that the scripts source. They write to stderr only, so stdout stays the script's own.

# say WORDS...: tells the user what the script is doing.
say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# die WORDS...: says why, and ends the script.
die() {
    say "$@"
    exit 1
}

# as_root COMMAND...: runs the command, through sudo unless we are root.
as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_packages PACKAGE...: installs those of the Debian or Ubuntu packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu; assuming that you have the equivalents of: $*"
        return
    fi
    # A package that a release has renamed still provides its old name.
    local package installed missing=()
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides} \n' |
        grep ^installed | tr -d ,)
    for package in "$@"; do
        [[ $installed == *" $package "* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing with apt-get: ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update >&2 || say "could not refresh the package lists; trying the old ones"
    as_root "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}; install them as root, and run this again"
}

# need_python_packages FOLDER REQUIREMENT...: makes FOLDER a virtual environment with these from PyPI.
need_python_packages() {
    local folder=$1
    shift
    [[ -x $folder/bin/python && $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return
    need_packages python3-venv
    say "installing with pip into $folder: $*"
    python3 -m venv --clear "$folder" || die "could not make a virtual environment in $folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || die "could not install $*"
    echo "$*" >"$folder/requirements"
}

# need_conda_packages FOLDER PACKAGE...: makes FOLDER an environment with these from conda-forge. It fails,
# and says so, where there is no installer.
need_conda_packages() {
    local folder=$1 installer
    shift
    installer=$(type -P micromamba mamba conda | head -n 1; true)
    if [[ ! $installer ]]; then
        say "$* needs micromamba, mamba or conda; without it, the tests that use it are skipped"
        return 1
    fi
    say "installing with ${installer##*/} into $folder: $*"
    "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 ||
        die "could not install $*"
}
