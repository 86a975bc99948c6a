# Puts a Neovim on PATH for tests/lsp/test_neovim.py. Source it from the repository's root.

has_current_neovim() {
    nvim --headless --clean -n -c "if has('nvim-0.11') | quit | else | cquit | endif" </dev/null &>/dev/null
}

if ! has_current_neovim; then
    neovim_prefix="$PWD/.tools/neovim"
    if [[ ! -x $neovim_prefix/bin/nvim ]] && command -v micromamba >/dev/null; then
        rm -rf "$neovim_prefix"
        micromamba create --yes --quiet --prefix "$neovim_prefix" --channel conda-forge "nvim>=0.11" || true
    fi
    if [[ -x $neovim_prefix/bin/nvim ]]; then
        mkdir -p .tools/bin
        ln -sf "$neovim_prefix/bin/nvim" .tools/bin/nvim
        export PATH="$PWD/.tools/bin:$PATH"
    elif ! command -v nvim >/dev/null; then
        # Debian's may be older, which the test allows for.
        as_root=$([[ $EUID == 0 ]] || echo sudo)
        $as_root apt-get update -qq
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends neovim
    fi
fi
