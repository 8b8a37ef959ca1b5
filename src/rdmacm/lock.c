#include "rdmacm/lock.h"

#include "base/clock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int holder_cancel_state;

void lock_acquire(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&mutex);
	holder_cancel_state = state;
}

void lock_release(void)
{
	int state = holder_cancel_state;

	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(state, NULL);
}

bool lock_wait(uint64_t deadline)
{
	struct timespec until = clock_timespec(deadline);
	int state = holder_cancel_state;
	int err = deadline == NEVER
			  ? pthread_cond_wait(&changed, &mutex)
			  : pthread_cond_clockwait(&changed, &mutex, CLOCK_MONOTONIC, &until);

	holder_cancel_state = state;
	return !err;
}

void lock_wake_all(void)
{
	pthread_cond_broadcast(&changed);
}

void lock_forget_waiters(void)
{
	pthread_cond_init(&changed, NULL);
}
