#!/bin/sh
# debian_root.sh SUITE FOLDER COMMAND...
#
# Runs a command, as root, in a Debian system that lives in a folder. The first call makes that
# system from this machine's own apt source. The working directory is shared with it.
set -eu

suite=$1
root=$2
shift 2

[ "$(id -u)" = 0 ] || exec sudo sh "$0" "$suite" "$root" "$@"

if [ ! -e "$root/.complete" ]; then
  # shellcheck disable=SC2016 # this is apt's variable
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
  if [ -z "$mirror" ]; then
    echo "apt has no source of Debian's packages. Run apt-get update, and try again." >&2
    exit 1
  fi
  echo "Making a Debian $suite system in $root"
  mkdir -p "$root"
  find "$root" -xdev -mindepth 1 -delete
  unshare --mount debootstrap --variant=minbase "$suite" "$root" "$mirror" >/dev/null
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # no package starts its service
  chmod +x "$root/usr/sbin/policy-rc.d"
  echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
  touch "$root/.complete"
fi
cp /etc/resolv.conf /etc/hosts "$root/etc/"

# The mounts end with the command. After chroot the kernel would allow no user namespace, which
# tests of containers need.
# shellcheck disable=SC2016 # the inner shell expands these
exec unshare --mount sh -euc '
  root=$0 here=$PWD
  mount --bind "$root" "$root"
  for folder in /dev /proc /sys "$here"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
  done
  cd "$root"
  pivot_root . mnt
  umount --lazy /mnt
  exec env --ignore-environment --chdir "$here" HOME=/root LANG=C.UTF-8 ${TERM:+"TERM=$TERM"} \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"' "$root" "$@"
