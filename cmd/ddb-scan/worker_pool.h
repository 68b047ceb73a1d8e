/* Threads that each read parts of the source, and share the output in no particular order. */
#pragma once
#include "stream/writer.h"

#include <pthread.h>
#include <stdatomic.h>

struct worker_pool {
	struct writer out;
	atomic_bool failed; /* the others should stop */

	int (*read_part)(struct worker_pool *pool, void *context, size_t part, struct error *err);
	void *context;
	size_t part_count;
	atomic_size_t next_part;
	pthread_mutex_t output_lock;
};

/* Calls `read_part` for each of `parts`, `jobs` at a time. Reports the first failure. */
MUST_CHECK int worker_pool_run(struct worker_pool *pool, size_t jobs, struct error *err);
/* Sends `count` complete lines. Fails once any thread has. */
MUST_CHECK int worker_pool_write(struct worker_pool *pool, const struct buf *lines, size_t count,
				 struct error *err);
