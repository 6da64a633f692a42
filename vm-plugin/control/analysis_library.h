/* Loads the analysis library into a VM, the first time that its guest asks for a view.
 *
 * It goes into a link-map namespace of its own, with its own libc, so that neither it nor the
 * program can ever get the other's SQLite, zlib or malloc, whatever is loaded before or after. */
#pragma once

#include "protocol/vmscope.h"

/* Finds a function of analysis.h, and readies this thread to call it. It takes the loader's lock,
 * so it comes before sampler_control_begin; the call itself comes after. */
vmscope_status analysis_library_find(const char *symbol, void (**function)(void));

/* Returns what that function returned, bringing its message over if it failed. */
vmscope_status analysis_library_result(vmscope_status status);

/* Calls analysis_build, which analysis_library_find gave as `build`, on a local stream, and
 * searches the source path for what the profile lacks. */
struct local_stream;
vmscope_status analysis_library_build(void (*build)(void), struct local_stream *stream,
                                      int64_t *profile);
