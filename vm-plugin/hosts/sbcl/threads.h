/* Reads the names of Lisp threads from SBCL's list of them. Safe in a signal handler. */
#ifndef HOSTS_SBCL_THREADS_H
#define HOSTS_SBCL_THREADS_H

#include "vm-plugin/kit/frames.h"

/* Gives the walk's thread the name that it has in Lisp, if any. It finds the thread by the stack
 * pointer, and reads the name at most once in 17 ms. */
void lisp_thread_name(struct walk *walk);

#endif
