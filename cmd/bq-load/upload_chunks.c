/* Takes chunks off the pipe while earlier ones upload. Each waits on disk until its load has
 * succeeded, because a pipe cannot rewind for an upload that dies or a job that fails. */
#include "base/memory.h"
#include "base/workers.h"
#include "bigquery/job.h"
#include "cli/log.h"
#include "gcs_staging.h"
#include "protocol/receipt.h"

#include <inttypes.h>

#define COPY_SIZE (256 * KIB)
#define MAX_RETAINED_CHUNK_SIZE (8 * MIB)

struct transfer {
	struct load *load;
	struct staging staging;
	struct gcs_staging via;
	uint64_t chunks, bytes, rows;
	pthread_mutex_t lock;
	pthread_cond_t space_freed;
	uint64_t spooled;
};

struct upload_worker {
	struct transfer *transfer;
	struct chunk chunk;
	uint64_t number;
	struct buf small; /* the first chunk, if it is small: most runs need no disk */
	struct spool spool;
	uint64_t reserved;
	int64_t rows;
};

static int reserve_space(struct upload_worker *w, struct error *err)
{
	struct transfer *t = w->transfer;
	uint64_t limit = t->load->options->max_temp;

	if (w->chunk.size > limit) {
		error_set(err, ERR_FAILED, "chunk %s has %" PRIu64 " bytes, more than --max-temp",
			  w->chunk.name, w->chunk.size);
		return error_add_hint(err,
				      "raise --max-temp, or make the chunks with a smaller --size");
	}
	pthread_mutex_lock(&t->lock);
	while (t->spooled + w->chunk.size > limit)
		pthread_cond_wait(&t->space_freed, &t->lock);
	t->spooled += w->reserved = w->chunk.size;
	pthread_mutex_unlock(&t->lock);
	return 0;
}

static void release_chunk(struct upload_worker *w)
{
	struct transfer *t = w->transfer;

	buf_release(&w->small);
	spool_release(&w->spool);
	pthread_mutex_lock(&t->lock);
	t->spooled -= w->reserved;
	pthread_mutex_unlock(&t->lock);
	pthread_cond_signal(&t->space_freed);
	w->reserved = 0;
}

static bool is_retained(const struct upload_worker *w)
{
	const struct load *load = w->transfer->load;

	return w->number == 0 && w->chunk.size <= MAX_RETAINED_CHUNK_SIZE && load->batch.replaces &&
	       load->batch.staging.is_copyable;
}

static int read_chunk(struct upload_worker *w, struct error *err)
{
	struct chunk_reader *in = w->transfer->load->in;
	bool stays = is_retained(w) || (w->number == 0 && w->chunk.size <= COPY_SIZE);
	char *block = buf_reserve(&w->small, stays ? w->chunk.size : COPY_SIZE);

	if (stays)
		return chunk_reader_read(in, block, w->small.length = w->chunk.size, err);
	if (reserve_space(w, err) < 0)
		return -1;
	while (w->spool.size < w->chunk.size) {
		uint64_t left = w->chunk.size - w->spool.size;
		size_t size = left < COPY_SIZE ? left : COPY_SIZE;

		if (chunk_reader_read(in, block, size, err) < 0 ||
		    spool_write(&w->spool, block, size, err) < 0)
			return -1;
	}
	buf_release(&w->small);
	return 0;
}

static int acquire_chunk(void *worker, struct error *err)
{
	struct upload_worker *w = worker;
	struct transfer *t = w->transfer;
	int got = chunk_reader_next_chunk(t->load->in, &w->chunk, err);

	if (got <= 0)
		return got;
	/* Only now, so that a run without rows is spared the request. */
	if (t->chunks == 0 && staging_check_access_policies(t->load, err) < 0)
		return -1;
	w->number = t->chunks++;
	t->bytes += w->chunk.size;
	if (t->load->bq.dry_run || read_chunk(w, err) == 0)
		return 1;
	release_chunk(w);
	return -1;
}

static int send_chunk(void *worker, struct error *err)
{
	struct upload_worker *w = worker;
	struct transfer *t = w->transfer;
	struct http_body media = {w->small.data, w->small.data ? NULL : &w->spool, 0,
				  w->chunk.size};

	if (t->load->bq.dry_run)
		return 0;
	log_verbose("sending %s (%" PRIu64 " bytes)", w->chunk.name, w->chunk.size);
	if (t->via.store)
		w->rows = gcs_staging_put_chunk(&t->via, w->number, &media, err);
	else
		w->rows = staging_load(&t->staging, &media, NULL, err);
	if (is_retained(w)) {
		t->load->only_chunk = w->small;
		w->small = (struct buf){0};
	}
	release_chunk(w);
	if (w->rows < 0 && err->kind != ERR_INTERRUPTED)
		error_wrap(err, "cannot load %s for '%s'", w->chunk.name,
			   t->load->target.name.text);
	return w->rows < 0 ? -1 : 0;
}

static int count_rows(void *worker, struct error *err)
{
	struct upload_worker *w = worker;

	(void)err;
	w->transfer->rows += (uint64_t)w->rows;
	return 0;
}

static int send_all_chunks(struct transfer *t, struct error *err)
{
	static const struct worker_steps steps = {acquire_chunk, send_chunk, count_rows};
	size_t count = (size_t)t->load->options->jobs;
	struct upload_worker *workers = xcalloc(count, sizeof(*workers));

	for (size_t i = 0; i < count; i++)
		workers[i].transfer = t;
	int rc = workers_run(&steps, workers, sizeof(*workers), count, err);
	free(workers);
	if (rc < 0 || !t->via.store)
		return rc;
	int64_t rows = gcs_staging_load_chunks(&t->via, t->chunks, &t->staging, err);
	t->rows = (uint64_t)rows;
	return rows < 0 ? error_wrap(err, "cannot load from '%s'", t->load->options->via) : 0;
}

static int finish_transfer(struct transfer *t, struct error *err)
{
	struct load *load = t->load;
	const struct load_options *o = load->options;
	const struct trailer *trailer = chunk_reader_get_trailer(load->in);

	if (!load->bq.dry_run && t->rows != trailer->rows) {
		error_set(err, ERR_FAILED,
			  "BigQuery loaded %" PRIu64 " rows, but %" PRIu64
			  " were sent; '%s' is unchanged",
			  t->rows, trailer->rows, load->target.name.text);
		return error_add_hint(
			err, "run the whole pipeline again; --verbose names the load jobs");
	}
	if (!load->header->dry_run &&
	    write_policy_check_row_count(&load->request, trailer->rows, err) < 0)
		return error_wrap(err, "cannot load '%s'", load->target.name.text);
	receipt_set_trailer(load->batch.receipt, trailer);
	receipt_set_count(load->batch.receipt, "chunks", (int64_t)t->chunks);
	receipt_set_count(load->batch.receipt, "bytes", (int64_t)t->bytes);
	if (load->header->dry_run)
		load->batch.staging.is_uncounted = true;
	if (trailer->rows || load->header->dry_run || o->mode == MODE_REPLACE || o->staging_table)
		return staging_ensure_table(&t->staging, err);
	return 0;
}

int load_chunks(struct load *load, struct error *err)
{
	struct transfer t = {
		.load = load,
		.staging = {.load = load, .lock = PTHREAD_MUTEX_INITIALIZER},
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.space_freed = PTHREAD_COND_INITIALIZER,
	};
	int rc = load->options->via && !load->bq.dry_run ? gcs_staging_open(&t.via, load, err) : 0;

	if (rc == 0)
		rc = send_all_chunks(&t, err);
	if (rc < 0)
		bq_cancel_jobs(&load->bq);
	gcs_staging_close(&t.via, t.chunks);
	if (t.chunks != 1)
		buf_release(&load->only_chunk);
	return rc < 0 ? -1 : finish_transfer(&t, err);
}
