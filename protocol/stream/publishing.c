#include "protocol/stream/publishing.h"

#include "protocol/base/error.h"

#include <stdlib.h>
#include <string.h>

static const char *const names[PUBLISH_FORMAT_COUNT] = {"jitdump", "perfmap", "vtune"};

const char *publishing_name(enum publish_format format) { return names[format]; }

vmscope_status publishing_parse(const char *list, uint32_t *formats) {
  *formats = 0;
  for (const char *at = list; *(at += strspn(at, ", "));) {
    size_t size = strcspn(at, ", "), format = 0;
    while (format < PUBLISH_FORMAT_COUNT &&
           (strlen(names[format]) != size || memcmp(names[format], at, size) != 0))
      format++;
    if (format == PUBLISH_FORMAT_COUNT)
      return error_set(VMSCOPE_INVALID,
                       "cannot publish '%.*s': the formats are jitdump, perfmap and vtune",
                       (int)size, at);
    *formats |= 1U << format;
    at += size;
  }
  const char *collector = secure_getenv(VTUNE_VARIABLE);
  if (*formats & 1U << PUBLISH_VTUNE && !(collector && *collector))
    return error_set(VMSCOPE_INVALID, "cannot publish to vtune: " VTUNE_VARIABLE " is not set. "
                                      "VTune sets it for the programs that it starts");
  return VMSCOPE_OK;
}
