/* What entry/collector.c gets from vmscope_host("ijit"). */
#pragma once

struct ijit_entry {
  int (*initialize)(const void *caller);
  int (*notify)(int event, const void *data);
};
