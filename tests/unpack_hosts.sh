#!/bin/sh
# Unpacks Debian's LÖVE, Neovim, nginx and Tarantool, and what they need that is not installed, into a
# folder. They are never installed: two would start a service, and on Debian 12 nginx wants
# libluajit2, which would remove the luajit package.
set -eu

folder=$1
wanted="love neovim neovim-runtime nginx libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core
  lua-resty-lrucache tarantool"

echo "Downloading LÖVE, Neovim, nginx and Tarantool for the tests, into $folder. Nothing is installed."
# shellcheck disable=SC2086 # a list of words
if ! plan=$(LC_ALL=C apt-get install --simulate --no-install-recommends $wanted); then
  echo "apt does not know these packages. Run apt-get update, and try again." >&2
  exit 1
fi
missing=$(echo "$plan" | sed -n 's/^Inst \([^ ]*\) .*/\1/p')

mkdir -p "$folder/packages"
cd "$folder/packages"
# shellcheck disable=SC2086
printf '%s\n' $wanted $missing | sort -u | xargs apt-get download -qq -o APT::Sandbox::User="$(id -un)"
for package in ./*.deb; do
  dpkg -x "$package" ..
done
cd ..
rm -r packages
