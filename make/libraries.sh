#!/bin/sh
# libraries.sh FOLDER
#
# Finds the libraries that the build needs, or names all that are missing. It writes the flags for
# compiling, and for linking the recorder and the analysis, to three files in the folder.
# shellcheck disable=SC2086 # flags are lists of words
set -eu

folder=$1
: "${CC:=cc}" "${PKG_CONFIG:=pkg-config}" "${CPPFLAGS:=}" "${LDFLAGS:=}"
compile='' recorder='' analysis='' missing=''
mkdir -p "$folder"
: >"$folder/log"

# Whether a shared library that uses $symbol of $header can be linked with these flags.
links() {
  printf '#include <%s>\nvoid *probe(void) { return (void *)%s; }\n' "$header" "$symbol" |
    $CC $CPPFLAGS $compile -fPIC -shared -Wl,-z,defs,-z,text,--exclude-libs,ALL $LDFLAGS \
      -x c - -x none "$@" -o "$folder/probe.so" 2>>"$folder/log"
}

# ask TITLE MODULE HEADER SYMBOL LIBRARIES: the last serves where pkg-config lacks the module.
ask() {
  title=$1 header=$3 symbol=$4
  compile="$compile $($PKG_CONFIG --cflags "$2" 2>>"$folder/log")" || :
  libraries=$($PKG_CONFIG --libs "$2" 2>>"$folder/log") || libraries=$5
  sought="pkg-config's $2"
}

lacks() {
  missing="$missing
  $title: <$header>, $1"
}

find_library() {
  ask "$@"
  links $libraries || lacks "and $sought or $5"
}

for_analysis() {
  find_library "$@"
  analysis="$analysis $libraries"
}

# The recorder has a hidden copy of these. A shared one could take the place of the program's own.
for_both() {
  ask "$@"
  place=$(printf '%s\n' $libraries | sed -n '/^-L/ { s|^-L\(.*\)|\1/|p; q }')
  : "${place:=-l:}"
  for archive in "lib${5#-l}_pic.a" "lib${5#-l}.a"; do
    if links "$place$archive"; then
      recorder="$recorder $place$archive" analysis="$analysis $libraries"
      return
    fi
  done
  lacks "and $archive in the folder of $sought. Its ./configure --with-pic builds that"
}

if ! command -v ${CC%% *} >/dev/null; then
  echo "The build needs a C compiler, and there is no $CC." >&2
  exit 1
fi

for_both libffi libffi ffi.h ffi_call -lffi
for_both Jansson jansson jansson.h json_pack -ljansson
for_analysis SQLite sqlite3 sqlite3.h sqlite3_open_v2 -lsqlite3
for_analysis "elfutils' libdw" libdw elfutils/libdw.h dwarf_begin_elf "-ldw -lelf"
for_analysis "elfutils' libelf" libelf gelf.h elf_begin -lelf
for_analysis "Zydis 4" zydis Zydis/Zydis.h ZydisDecoderDecodeFull "-lZydis -lZycore"
for_analysis zlib zlib zlib.h deflate -lz
for_analysis Zstandard libzstd zstd.h ZSTD_decompress -lzstd
for_analysis "XZ's liblzma" liblzma lzma.h lzma_stream_decoder -llzma
# This one is loaded only when it is used.
find_library "elfutils' libdebuginfod" libdebuginfod elfutils/debuginfod.h \
  debuginfod_begin -ldebuginfod
# Some systems put this header in a subfolder, and some do not.
compile="$compile -idirafter /usr/include/libiberty"
for_analysis "binutils' libiberty" libiberty demangle.h rust_demangle_callback -liberty

[ -e "$D3_HIERARCHY" ] || missing="$missing
  npm's d3-hierarchy 1: no $D3_HIERARCHY. D3_HIERARCHY may name another copy"

rm -f "$folder/probe.so"
if [ -n "$missing" ]; then
  echo "The build needs these libraries, with their development files:$missing" >&2
  echo "If they are in an unusual place, set PKG_CONFIG_PATH, or CPPFLAGS and LDFLAGS." \
    "The errors are in $folder/log." >&2
  exit 1
fi

# A library in an unusual place must be found there at run time too.
paths=$(printf '%s\n' $analysis $LDFLAGS | sed -n 's/^-L/-Wl,-rpath,/p' | sort -u)
echo $recorder >"$folder/recorder"
echo $analysis $paths -lm >"$folder/analysis"
echo $compile >"$folder/compile"
