#include "worker_pool.h"

#include "base/io.h"
#include "base/workers.h"

static int has_unread_parts(void *context, struct error *err)
{
	const struct worker_pool *pool = context;

	(void)err;
	return !pool->failed && pool->next_part < pool->part_count;
}

/* One task reads many parts: tasks finish in order, so a task for each part would leave threads
 * idle behind a large file. Only the first failure is returned, since it causes the others. */
static int read_parts(void *context, struct error *err)
{
	struct worker_pool *pool = context;

	for (size_t part; !pool->failed && (part = pool->next_part++) < pool->part_count;)
		if (pool->read_part(pool, pool->context, part, err) < 0 &&
		    !atomic_exchange(&pool->failed, true))
			return -1;
	return 0;
}

static int deliver_nothing(void *context, struct error *err)
{
	(void)context;
	(void)err;
	return 0;
}

int worker_pool_run(struct worker_pool *pool, size_t jobs, struct error *err)
{
	static const struct worker_steps steps = {has_unread_parts, read_parts, deliver_nothing};

	pthread_mutex_init(&pool->output_lock, NULL);
	return workers_run(&steps, pool, 0, jobs, err);
}

int worker_pool_write(struct worker_pool *pool, const struct buf *lines, size_t count,
		      struct error *err)
{
	if (pool->failed)
		return error_set(err, ERR_FAILED, "another thread has failed");
	pthread_mutex_lock(&pool->output_lock);
	int rc = io_write(pool->out.fd, lines->data, lines->length, "the output", err);
	pool->out.rows += count;
	pthread_mutex_unlock(&pool->output_lock);
	return rc;
}
