/* Changes which functions the recorder calls in other libraries, after the loader has bound them.
 */
#ifndef VM_PLUGIN_SANITIZER_IMPORTS_H
#define VM_PLUGIN_SANITIZER_IMPORTS_H

/* Asks `choose` about each imported function, and binds it to the answer unless that is NULL. No
 * other thread may be in the recorder meanwhile. */
void imports_rebind(void *(*choose)(const char *name));

#endif
