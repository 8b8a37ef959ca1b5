#include "rdmacm/fork.h"

#include "rdmacm/id.h"
#include "rdmacm/lock.h"
#include "rdmacm/session.h"

#include <pthread.h>

static void enter_child(void)
{
	lock_forget_waiters();
	session_forget();
	device_forget();
	channel_renew_all();
	id_disown_all();
	lock_release();
}

static void install(void)
{
	pthread_atfork(lock_acquire, lock_release, enter_child);
}

void fork_watch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
}
