# Shared by `run` and `full`. Interpreters are kept between runs, since only the first download is slow.
cache=${SNAPDIFF_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/snapdiff-ci}

# Installs each package, such as python=3.10, into a folder of its own, unless an earlier run finished doing so.
install_from_conda_forge() {
    for package in "$@"; do
        local prefix=$cache/${package/=/-}
        if [ ! -e "$prefix/.complete" ]; then
            rm -rf "$prefix"
            micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$package"
            touch "$prefix/.complete"
        fi
    done
}

# Prints the path of the program $1 in each of the packages after it, separated by colons.
programs_of() {
    for package in "${@:2}"; do
        printf '%s:' "$cache/${package/=/-}/bin/$1"
    done
}
