#!/bin/sh
# deb.sh BUILD VERSION
#
# Makes a package of what is installed in BUILD/deb/debian/vmscope, where dpkg's tools expect it.
set -eu
umask 022

build=$1 version=$2
source=$PWD
root=debian/vmscope
cd "$build/deb"

rm $root/usr/share/vmscope/installed-files # dpkg keeps its own list
mkdir -p $root/DEBIAN $root/usr/share/doc/vmscope
cp -R "$source/README.md" "$source/CHANGELOG.md" "$source/docs" "$source/examples" $root/usr/share/doc/vmscope
mv $root/usr/share/zsh/site-functions $root/usr/share/zsh/vendor-completions
gzip -9n $root/usr/share/man/man1/vmscope.1
chmod -R u+rw,go=rX $root

# The symbol tables stay, so that a profile can name the profiler's own functions.
binaries=$(find $root/usr/bin $root/usr/lib -type f -perm -u+x)
# shellcheck disable=SC2086 # our own file names
strip --strip-debug $binaries
find $root/usr/lib -type f -exec chmod 644 {} +

echo "libvmscope 0 vmscope (>= $version)" > $root/DEBIAN/shlibs
echo "activate-noawait ldconfig" > $root/DEBIAN/triggers
sed "s/@VERSION@/$version/" "$source/packaging/control" > debian/control
# shellcheck disable=SC2086
libraries=$(dpkg-shlibdeps -O --warnings=0 -xvmscope $binaries)
architecture=$(dpkg --print-architecture)
sed -e '/^Source:/,/^$/d' -e "s/@LIBRARIES@/${libraries#*=}/; s/@ARCHITECTURE@/$architecture/" \
  -e "s/@SIZE@/$(du -sk $root | cut -f1)/" debian/control > $root/DEBIAN/control
(cd $root && find usr -type f -exec md5sum {} +) > $root/DEBIAN/md5sums

package=vmscope_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build $root "../$package" >/dev/null
case $build in /*) ;; *) build=./$build ;; esac
echo "Built the package. To install it: sudo apt-get install $build/$package"
