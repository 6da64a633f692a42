#include "vm-plugin/process/locks.h"

#include <pthread.h>

static pthread_mutex_t locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};

void lock(enum lock which) { pthread_mutex_lock(&locks[which]); }
bool try_lock(enum lock which) { return pthread_mutex_trylock(&locks[which]) == 0; }
void unlock(enum lock which) { pthread_mutex_unlock(&locks[which]); }
