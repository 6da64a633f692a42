/* Divides a Squeak VM's machine code into interpreter, collector, compiler, and the primitives and
 * plugins, which are its runtime. */
#ifndef HOSTS_SQUEAK_SYMBOLS_H
#define HOSTS_SQUEAK_SYMBOLS_H

#include <stdbool.h>

/* Reports the file that holds the function `interpret`, and fills in `squeak`'s landmarks. Returns
 * whether they cover the collector. */
bool symbols_report_vm(const void *interpret);

/* Reports the external plugins, if any library has been loaded since the last call. */
void symbols_report_plugins(void);

#endif
