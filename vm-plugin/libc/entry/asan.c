/* ASan's shared runtime asks for this before it checks that it is the first library. It is in this
 * module because one more library to preload would slow the start of every process. */
#include "protocol/launch/launch.h"

__attribute__((visibility("default"))) const char *__asan_default_options(void);

const char *__asan_default_options(void) { return LAUNCH_ASAN_OPTION; }
