/* A profile file as it was at one moment, in memory. No descriptor stays open, since the program
 * that has loaded this library may close it and use its number again. */
#ifndef ANALYSIS_PROFILE_IMAGE_H
#define ANALYSIS_PROFILE_IMAGE_H

#include "protocol/vmscope.h"

#include <sqlite3.h>

struct image {
  unsigned char *bytes; /* NULL if there is none */
  size_t size;
};

/* Reads and checks the file. On success, close `database` before the image is freed. */
vmscope_status image_open(const char *path, struct image *image, sqlite3 **database);
void image_free(struct image *image);

/* The bytes of any open profile. `copy` receives what is to be given to sqlite3_free. */
struct image image_of(sqlite3 *database, void **copy);

#endif
