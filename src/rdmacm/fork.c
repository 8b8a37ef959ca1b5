#include "rdmacm/fork.h"

#include "rdmacm/id.h"
#include "rdmacm/lock.h"
#include "rdmacm/session.h"

#include <pthread.h>

static unsigned forks;

static void resume_parent(void)
{
	forks++;
	lock_release();
}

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
	pthread_atfork(lock_acquire, resume_parent, enter_child);
}

void fork_watch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install);
}

unsigned fork_count(void)
{
	return forks;
}
