#!/bin/sh
# manual.sh VMSCOPE TEMPLATE
#
# Prints the man page. Its commands and options are what `VMSCOPE COMMAND --help` says.
set -eu

vmscope=$1

commands() {
  "$vmscope" --help | awk '/^  [a-z]/ { print $1 }' | while read -r command; do
    "$vmscope" "$command" --help | sed 's/\\/\\e/g; s/-/\\-/g' | awk '
      sub(/^Usage: /, "") { print ".SS " $0; next }
      /^$/ || /^Options:$/ { next }
      /\\-\\-help/ { next }
      /^ +\\-/ {
        match($0, /\\-\\-[a-z\\-]+( [A-Z=]+)?/)
        flag = substr($0, 1, RSTART + RLENGTH - 1)
        $0 = substr($0, RSTART + RLENGTH)
        sub(/^ +/, "", flag)
        print ".TP\n.B " flag
      }
      /^[^ ].*:$/ { print ".PP" }
      { sub(/^ +/, ""); if ($0 != "") print "\\&" $0 }'
  done
}

sed "/^@COMMANDS@/,\$d; s/@VERSION@/$("$vmscope" --version)/" "$2"
commands
sed '1,/^@COMMANDS@/d' "$2"
