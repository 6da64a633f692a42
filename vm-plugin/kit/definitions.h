/* The source of a function whose VM keeps only its name, file and first line, as both Pythons do.
 * Under LOCK_UPKEEP; call source_files_forget before that is released. */
#pragma once

#include "vm-plugin/kit/sources.h"

/* Reports the file and returns its id, if it has not changed since the program started and has the
 * name on that line, or after the decorators that begin there. Else returns 0. A name such as
 * <module> fits any line, and a path such as <string> is no file. */
uint64_t definition_report_source(struct text path, struct text name, uint32_t line);
