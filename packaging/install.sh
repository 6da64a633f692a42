#!/bin/sh
# install.sh install BUILD VERSION [LINK=TARGET]...
# install.sh uninstall
#
# Both take PREFIX and DESTDIR from the environment. A file is replaced and never overwritten, since
# a running program may have it mapped.
set -eu
umask 022

root=${DESTDIR:-}$PREFIX
list=share/vmscope/installed-files

fail() {
  echo "vmscope: $1" >&2
  exit 1
}

# Only the folders that bear our name go; the others may be expected to be there.
remove_files() {
  while IFS= read -r file; do
    rm -f "$root/$file"
    folder=$(dirname "$file")
    while case $folder in *vmscope*) true ;; *) false ;; esac do
      rm -rf "$root/$folder/__pycache__"
      rmdir "$root/$folder" 2>/dev/null || break
      folder=$(dirname "$folder")
    done
  done
}

refresh_loader() {
  if [ -z "${DESTDIR:-}" ] && [ "$(id -u)" = 0 ] && command -v ldconfig >/dev/null; then ldconfig; fi
}

# Copies standard input to a file under the root.
put() {
  install -D -m 644 /dev/stdin "$root/$1"
}

copy_build() {
  (cd "$1" && find bin include lib share -name __pycache__ -prune -o ! -type d -print) |
    while IFS= read -r file; do
      mkdir -p "$root/$(dirname "$file")"
      if [ -L "$1/$file" ]; then
        ln -sfn "$(readlink "$1/$file")" "$root/$file"
      else
        install -m "$([ -x "$1/$file" ] && echo 755 || echo 644)" "$1/$file" "$root/$file"
      fi
      echo "$file"
    done
}

add_links() {
  for link; do
    mkdir -p "$root/$(dirname "${link%%=*}")"
    ln -sfnrT "$root/${link#*=}" "$root/${link%%=*}"
    echo "${link%%=*}"
  done
}

install_all() {
  build=$1 version=$2
  shift 2
  if ! mkdir -p "$root/bin" 2>/dev/null || [ ! -w "$root/bin" ]; then
    fail "cannot write to $root. Use sudo, or: make install PREFIX=\$HOME/.local"
  fi
  earlier=$(cat "$root/$list" 2>/dev/null || :)
  copied=$(copy_build "$build")
  linked=$(add_links "$@")
  put lib/pkgconfig/vmscope.pc <<END
prefix=$(printf '%s' "$PREFIX" | sed 's|[^[:alnum:]/._+-]|\\&|g')

Name: vmscope
Description: A sampling profiler for virtual machines
Version: $version
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -lvmscope
END
  printf '%s\n' "$copied" "$linked" lib/pkgconfig/vmscope.pc $list | sed '/^$/d' | put $list
  # What an earlier release had and this one does not: `vmscope run` would preload a stale host.
  printf '%s' "$earlier" | grep -vxFf "$root/$list" | remove_files
  echo "Installed vmscope $version in $root."
}

case $PREFIX in /*) ;; *) fail "PREFIX must be an absolute path, not '$PREFIX'" ;; esac
if [ "$1" = install ]; then
  shift
  install_all "$@"
else
  [ -f "$root/$list" ] || fail "nothing is installed in $root. Give the PREFIX that it was installed with."
  files=$(cat "$root/$list")
  echo "$files" | remove_files
  echo "Removed vmscope from $root."
fi
refresh_loader
