/* EMBED(name, "path") defines `const char name[]` as that file's text, ending in NUL. The path is
 * from the root of the tree. The Makefile rebuilds a folder's objects when a .sql or .lua file in
 * that folder changes. */
#pragma once

#define EMBED(name, path)                                                                          \
  __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");         \
  extern const char(name)[] __attribute__((visibility("hidden")))
