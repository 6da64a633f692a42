#!/bin/sh
# packages.sh name|install PACKAGE...
#
# Names the Debian packages that are missing, or says so and installs them. Where there is no dpkg
# it cannot tell, and libraries.sh names what the build lacks. A PACKAGE written as NAME? is left out
# where the distribution does not carry it.
set -euf

action=$1
shift
command -v dpkg-query >/dev/null || exit 0

wanted=$*
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo

# Without its lists of packages, apt cannot tell what is carried.
is_carried() {
  [ -z "$(apt-get indextargets)" ] || LC_ALL=C apt-cache policy "$1" | grep -q 'Candidate: [0-9]'
}

find_missing() {
  # shellcheck disable=SC2016 # these are dpkg's variables
  present=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n')
  missing=
  for word in $wanted; do
    package=${word%\?}
    if echo "$present" | grep -qxF "$package installed"; then continue; fi
    if [ "$package" = "$word" ] || is_carried "$package"; then missing="$missing $package"; fi
  done
}

find_missing
[ -n "$missing" ] || exit 0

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
  find_missing
  install_missing
}
