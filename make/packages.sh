#!/bin/sh
# packages.sh name|install PACKAGE...
#
# Names the Debian packages that are missing, or says so and installs them. Where there is no dpkg
# it cannot tell, and leaves it to the compiler to complain.
set -eu

action=$1
shift
command -v dpkg-query >/dev/null || exit 0

# shellcheck disable=SC2016 # these are dpkg's variables
present=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || :)
missing=
for package; do
  echo "$present" | grep -qxF "$package installed" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo

if [ "$action" = name ]; then
  echo "Some Debian packages are missing. To install them: ${sudo:+$sudo }apt-get install$missing"
  exit 0
fi
if [ -n "$sudo" ] && ! command -v sudo >/dev/null; then
  echo "Some Debian packages are missing, and there is no sudo. As root: apt-get install$missing"
  exit 1
fi

apt_get() {
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

install_missing() {
  # shellcheck disable=SC2086 # a list of words
  apt_get install --yes --no-install-recommends --no-remove $missing >/dev/null
}

echo "Installing the missing Debian packages${sudo:+ through sudo}:$missing"
# A fresh machine has no lists of packages, and an old one has stale lists.
install_missing 2>/dev/null || {
  apt_get update || :
  install_missing
}
