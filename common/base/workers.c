#include "base/workers.h"

#include "base/io.h"
#include "base/memory.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

struct worker_pool {
	const struct worker_steps *steps;
	pthread_mutex_t acquire_lock, delivery_lock;
	pthread_cond_t task_delivered;
	uint64_t acquired_count, delivered_count;
	atomic_bool stopped;
	bool failed;
	struct error *err;
};

struct pool_thread {
	pthread_t thread;
	struct worker_pool *pool;
	void *worker;
};

/* Failures are delivered in order too, so the one reported does not depend on timing. */
static void finish_task(struct pool_thread *self, uint64_t number, int rc, struct error *err)
{
	struct worker_pool *pool = self->pool;

	pthread_mutex_lock(&pool->delivery_lock);
	while (pool->delivered_count != number)
		pthread_cond_wait(&pool->task_delivered, &pool->delivery_lock);
	if (!pool->failed && (rc < 0 || pool->steps->deliver(self->worker, err) < 0)) {
		*pool->err = *err;
		pool->failed = true;
		pool->stopped = true;
	}
	pool->delivered_count++;
	pthread_mutex_unlock(&pool->delivery_lock);
	pthread_cond_broadcast(&pool->task_delivered);
}

static void *run_thread(void *argument)
{
	struct pool_thread *self = argument;
	struct worker_pool *pool = self->pool;
	struct error err = {0};

	for (;;) {
		pthread_mutex_lock(&pool->acquire_lock);
		int rc = pool->stopped ? 0 : pool->steps->acquire(self->worker, &err);
		uint64_t number = pool->acquired_count;
		pool->acquired_count += rc != 0;
		if (rc <= 0)
			pool->stopped = true;
		pthread_mutex_unlock(&pool->acquire_lock);
		if (rc == 0)
			return NULL;
		finish_task(self, number, rc < 0 ? rc : pool->steps->work(self->worker, &err),
			    &err);
	}
}

int workers_run(const struct worker_steps *steps, void *workers, size_t worker_size, size_t count,
		struct error *err)
{
	struct worker_pool pool = {
		.steps = steps,
		.acquire_lock = PTHREAD_MUTEX_INITIALIZER,
		.delivery_lock = PTHREAD_MUTEX_INITIALIZER,
		.task_delivered = PTHREAD_COND_INITIALIZER,
		.err = err,
	};
	struct pool_thread *threads = xcalloc(count, sizeof(*threads));
	struct error ignored;
	size_t started = 1;

	for (size_t i = 0; i < count; i++)
		threads[i] = (struct pool_thread){.pool = &pool,
						  .worker = (char *)workers + i * worker_size};
	/* Fewer threads than requested still process every block. */
	while (started < count &&
	       thread_start(&threads[started].thread, run_thread, &threads[started], &ignored) == 0)
		started++;
	run_thread(&threads[0]);
	while (--started > 0)
		pthread_join(threads[started].thread, NULL);
	free(threads);
	return pool.failed ? -1 : 0;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
	sigset_t blocked, before;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGINT);
	sigaddset(&blocked, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	errno = pthread_create(thread, NULL, run, argument);
	int rc = errno ? error_set_errno(err, "cannot start a thread") : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return rc;
}

/* A container sees its own cgroup at the root. Version 2 has "QUOTA PERIOD" in one file, and
 * version 1 has a file for each. Returns 0 where there is no quota. */
static size_t get_container_cpu_count(void)
{
	static const char *const paths[] = {"/sys/fs/cgroup/cpu.max",
					    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
					    "/sys/fs/cgroup/cpu/cpu.cfs_period_us"};
	struct buf text = {0};
	struct error absent;
	char *rest;

	for (size_t i = 0; i < ARRAY_LENGTH(paths); i++)
		if (io_read_file(paths[i], &text, KIB, &absent) < 0)
			continue;
	long quota = strtol(buf_get_text(&text), &rest, 10);
	long period = strtol(rest, NULL, 10);
	buf_release(&text);
	return quota > 0 && period > 0 ? (size_t)((quota + period - 1) / period) : 0;
}

size_t get_cpu_count(size_t max)
{
	size_t quota = get_container_cpu_count();
	cpu_set_t allowed;

	if (quota && quota < max)
		max = quota;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0 &&
	    (size_t)CPU_COUNT(&allowed) < max)
		max = (size_t)CPU_COUNT(&allowed);
	return max;
}
