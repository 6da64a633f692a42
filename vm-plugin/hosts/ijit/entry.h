/* What entry/collector.c gets from vmscope_host("ijit"). */
#ifndef HOSTS_IJIT_ENTRY_H
#define HOSTS_IJIT_ENTRY_H

struct ijit_entry {
  int (*initialize)(const void *caller);
  int (*notify)(int event, const void *data);
};

#endif
