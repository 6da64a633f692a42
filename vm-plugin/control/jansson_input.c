/* Debian's libjansson.a reaches `stdin` in a way that only a program may, in a function that we
 * never call. The recorder is linked with --wrap=stdin, which gives it this one instead. */
#include <stddef.h>

extern void *const unused_input __asm__("__wrap_stdin");
void *const unused_input = NULL;
