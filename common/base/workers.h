/* Threads that process the blocks of a stream in parallel and deliver them in order. */
#pragma once
#include "base/error.h"

#include <pthread.h>
#include <stddef.h>

/* One thread runs a block through all three steps, so that it stays in that core's cache.
 * Each step returns -1 on failure. */
struct worker_steps {
	/* One thread at a time. Returns 1 with a block in `worker`, or 0 when there are no more. */
	int (*acquire)(void *worker, struct error *err);
	/* In parallel. */
	int (*work)(void *worker, struct error *err);
	/* One thread at a time, in the order of the input. */
	int (*deliver)(void *worker, struct error *err);
};

/* Runs a thread for each of the `count` elements of `workers`, the caller's among them, until the
 * blocks end. On failure `err` is that of the earliest block, and no later block is delivered. */
MUST_CHECK int workers_run(const struct worker_steps *steps, void *workers, size_t worker_size,
			   size_t count, struct error *err);

/* Starts a thread that leaves signals to the main thread. */
MUST_CHECK int thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
			    struct error *err);

/* The CPUs that this process may use, by its affinity and its container's quota, up to `max`. */
size_t get_cpu_count(size_t max);
