/* The lists of names that the VM's module jit.vmdef has for its own things. */
#pragma once

enum word_list {
  WORDS_BYTECODE,
  WORDS_IR,
  WORDS_IR_FIELD,
  WORDS_IR_CALL,
  WORDS_IR_MATH,
  WORDS_BUILTIN,
  WORDS_ABORT,
  WORD_LISTS
};
enum { WORDS_MAX = 256 };
