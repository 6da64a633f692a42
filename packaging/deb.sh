#!/bin/sh
# deb.sh BUILD VERSION
#
# Makes a package of what is installed in BUILD/deb/debian/vmscope, where dpkg's tools expect it.
set -eu
umask 022

build=$1 version=$2
source=$PWD
root=debian/vmscope
docs=$root/usr/share/doc/vmscope
included='libffi-dev libjansson-dev libiberty-dev node-d3-hierarchy' # see the file copyright
cd "$build/deb"

rm $root/usr/share/vmscope/installed-files # dpkg keeps its own list
mkdir -p $root/DEBIAN $docs
cp -R "$source/README.md" "$source/CHANGELOG.md" "$source/docs" "$source/examples" \
  "$source/packaging/copyright" $docs
for package in $included; do cp "/usr/share/doc/$package/copyright" "$docs/copyright.$package"; done
maintainer=$(sed -n 's/^Maintainer: //p' "$source/packaging/control")
date=$(date -R -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
sed "s/@VERSION@/$version/; s/@MAINTAINER@/$maintainer/; s/@DATE@/$date/" \
  "$source/packaging/changelog" | gzip -9n > $docs/changelog.gz
install -D "$source/packaging/lintian-overrides" -m 644 $root/usr/share/lintian/overrides/vmscope
mv $root/usr/share/zsh/site-functions $root/usr/share/zsh/vendor-completions
multiarch=$root/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
mkdir "$multiarch"
mv $root/usr/lib/pkgconfig "$multiarch"
gzip -9n $root/usr/share/man/man1/vmscope.1
chmod -R u+rw,go=rX $root

# The symbol tables stay as MiniDebugInfo, so that a profile can name the profiler's own functions.
binaries=$(find $root/usr/bin $root/usr/lib -type f -perm -u+x)
for binary in $binaries; do
  strip --strip-debug "$binary"
  objcopy --only-keep-debug "$binary" symbols
  xz --force symbols
  objcopy --strip-all --remove-section=.comment --add-section .gnu_debugdata=symbols.xz "$binary"
done
find $root/usr/lib -type f -exec chmod 644 {} +

echo "libvmscope 0 vmscope (>= $version)" > $root/DEBIAN/shlibs
echo "activate-noawait ldconfig" > $root/DEBIAN/triggers
sed "s/@VERSION@/$version/" "$source/packaging/control" > debian/control
# shellcheck disable=SC2016,SC2086 # dpkg's variables, and a list of words
sources=$(dpkg-query --show --showformat='${source:Package} (= ${source:Version}), ' $included)
# shellcheck disable=SC2086 # our own file names
libraries=$(dpkg-shlibdeps -O --warnings=0 -xvmscope $binaries)
architecture=$(dpkg --print-architecture)
sed -e '/^Source:/,/^$/d' -e "s/@LIBRARIES@/${libraries#*=}/; s/@ARCHITECTURE@/$architecture/" \
  -e "s/@INCLUDED@/${sources%, }/; s/@SIZE@/$(du -sk $root | cut -f1)/" \
  debian/control > $root/DEBIAN/control
(cd $root && find usr -type f -exec md5sum {} +) > $root/DEBIAN/md5sums

package=vmscope_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build $root "../$package" >/dev/null
case $build in /*) ;; *) build=./$build ;; esac
echo "Built the package. To install it: sudo apt-get install $build/$package"
