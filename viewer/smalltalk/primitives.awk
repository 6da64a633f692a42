# Writes a method of VMScopePrimitives for each primitive. A line of the input is
#   Name (TYPE("parameter"), ...) "help"
# The arguments are named theParameter, since a class already has variables such as name and format.
BEGIN { FS = "\""; print "!VMScopePrimitives class methodsFor: 'protocol'!" }
NF > 1 {
  name = $1
  sub(/ .*/, "", name)
  printf "%s", tolower(substr(name, 1, 1)) substr(name, 2)
  for (i = 2; i < NF - 1; i += 2)
    printf "%s: the%s", (i > 2 ? " " $i : ""), toupper(substr($i, 1, 1)) substr($i, 2)
  printf "\n\t\"%s\"\n\n", $(NF - 1)
  printf "\t<primitive: 'primitive%s' module: 'VMScopePlugin'>\n\t^ self failed\n!\n", name
}
END { print " !" }
