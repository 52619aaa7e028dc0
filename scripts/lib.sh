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

# can_be_root: whether as_root works. It may ask for a password.
can_be_root() {
    ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }
}

# missing_packages PACKAGE...: prints those of the Debian or Ubuntu packages that are not installed.
missing_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu; assuming that you have the equivalents of: $*"
        return
    fi
    # A package that a release has renamed still provides its old name.
    local package installed
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides} \n' |
        grep ^installed | tr -d ,)
    for package in "$@"; do
        [[ $installed == *" $package "* ]] || echo "$package"
    done
}

# need_packages PACKAGE...: installs those that are missing.
need_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    say "installing with apt-get: ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    as_root "${apt[@]}" update >&2 || say "could not refresh the package lists; trying the old ones"
    as_root "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}; install them as root, and run this again"
}

# want_packages PACKAGE...: the same for root. Anyone else is told what is missing, and goes on.
want_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    # This comes before sudo asks for a password.
    ((EUID == 0)) || say "root is needed to install ${missing[*]}"
    if can_be_root; then
        need_packages "${missing[@]}"
    else
        say "going on without ${missing[*]}; the tests that use them are skipped, or fail"
    fi
}

# need_python_packages FOLDER REQUIREMENT...: makes FOLDER a virtual environment with these from PyPI.
need_python_packages() {
    local folder=$1
    shift
    [[ -x $folder/bin/python && $(cat "$folder/requirements" 2>/dev/null) == "$*" ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "installing with pip into $folder: $*"
    python3 -m venv --clear "$folder" || die "could not make a virtual environment in $folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || die "could not install $*"
    echo "$*" >"$folder/requirements"
}

# conda_installer: prints the path of a program that installs from conda-forge, or fails.
conda_installer() {
    type -P micromamba || type -P mamba || type -P conda
}

# want_conda_packages FOLDER FILE PACKAGE...: unless FOLDER has FILE, makes it an environment with these from
# conda-forge. Where there is no installer it says so, and goes on. Any other failure ends the script.
want_conda_packages() {
    local folder=$1 file=$2
    shift 2
    [[ -e $folder/$file ]] && return
    need_conda_packages "$folder" "$@" || return 0
    [[ -e $folder/$file ]] || die "$* brought no $file"
}

# need_conda_packages FOLDER PACKAGE...: makes FOLDER an environment with these from conda-forge. It returns 1, and
# says so, only where there is no installer: a failed download ends the script.
need_conda_packages() {
    local folder=$1 installer
    shift
    if ! installer=$(conda_installer); then
        say "$* needs micromamba, mamba or conda; without it, the tests that use it are skipped"
        return 1
    fi
    say "installing with ${installer##*/} into $folder: $*"
    "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 ||
        die "could not install $*"
}
