#include "vm-plugin/process/locks.h"

#include <pthread.h>

static pthread_mutex_t locks[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                            PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                            PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

void lock(enum lock which) { pthread_mutex_lock(&locks[which]); }
bool try_lock(enum lock which) { return pthread_mutex_trylock(&locks[which]) == 0; }
void unlock(enum lock which) { pthread_mutex_unlock(&locks[which]); }
