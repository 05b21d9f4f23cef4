# shellcheck shell=bash
# For other scripts to source, at the top of the checkout.

# Puts micromamba on PATH. If the machine has none, conda's own library comes from pip and installs it in target/.
provide_micromamba() {
  local place=$PWD/target/micromamba
  command -v micromamba >/dev/null && return
  if [[ ! -x $place/bin/micromamba ]]; then
    scripts/install-packages python3-venv &&
      python3 -m venv "$place/python" &&
      "$place/python/bin/pip" install --quiet py-rattler==0.30.0 &&
      "$place/python/bin/python" scripts/install_micromamba.py "$place/package" &&
      install -D "$place/package/bin/micromamba" "$place/bin/micromamba" || return
  fi
  export PATH=$place/bin:$PATH
}
