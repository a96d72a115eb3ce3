# Shared by the scripts in this folder.
step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }
install() { apt-get update -qq && apt-get install -y -qq "$@" > /dev/null; }
