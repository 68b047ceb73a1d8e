#include "fetch.h"

#include "base/memory.h"
#include "base/workers.h"
#include "format/gzip/gunzip.h"
#include "http/retry.h"
#include "stream/records.h"

#include <malloc.h>

/* The limit on the buffered output of all threads. */
#define MAX_BUFFERED_SIZE (32 * MIB)

enum fetch_pass {
	PASS_KNOWN_OBJECTS, /* continues them, which identifies the orphans */
	PASS_NEW_CONTENT,
};

struct fetch_queue {
	struct store *store;
	const struct spool *keys;
	uint64_t offset;
	size_t max_buffer_size;
	pthread_mutex_t output_lock;
	/* Held by the one thread whose incomplete record may be over its share of
	 * MAX_BUFFERED_SIZE. */
	pthread_mutex_t large_record_lock;
	struct processed_objects *processed;
	enum fetch_pass pass;
	struct orphans orphans;
	struct writer *out;
};

struct fetcher {
	struct fetch_queue *fetch;
	struct buf key, lines;
	size_t line_count;
	bool has_written; /* part of this object */
	bool has_large_record;
	struct records records;
	struct read_task task;
	struct record_prefix prefix; /* the records so far, skipped or not */
	uint64_t raw_size;
	struct gunzip gunzip;
	bool is_rewritten; /* the object does not start with `task.skipped` */
	/* While searching, no line is written: those that exceed the buffer are discarded. */
	bool is_searching, has_discarded;
	struct orphan_search search;
};

struct queued_task {
	struct read_task task;
	size_t key_length; /* the key follows */
};

int fetch_enqueue_task(struct spool *keys, const char *key, const struct read_task *task,
		       struct error *err)
{
	const struct queued_task queued = {*task, strlen(key)};

	return spool_write(keys, &queued, sizeof(queued), err) < 0
		       ? -1
		       : spool_write(keys, key, queued.key_length, err);
}

static int dequeue_task(struct fetcher *fetcher, struct error *err)
{
	struct fetch_queue *fetch = fetcher->fetch;
	struct queued_task queued;

	if (fetch->offset == fetch->keys->size)
		return 0;
	fetcher->key.length = 0;
	if (spool_read(fetch->keys, fetch->offset, &queued, sizeof(queued), err) < 0 ||
	    spool_read(fetch->keys, fetch->offset + sizeof(queued),
		       buf_reserve(&fetcher->key, queued.key_length), queued.key_length, err) < 0)
		return -1;
	fetcher->key.length = queued.key_length;
	fetcher->task = queued.task;
	fetch->offset += sizeof(queued) + queued.key_length;
	return 1;
}

static int dequeue_pass_task(void *context, struct error *err)
{
	struct fetcher *fetcher = context;
	int rc;

	do
		rc = dequeue_task(fetcher, err);
	while (rc > 0 && read_task_is_new_content(&fetcher->task) !=
				 (fetcher->fetch->pass == PASS_NEW_CONTENT));
	return rc;
}

static int write_lines(void *context, struct error *err)
{
	struct fetcher *fetcher = context;

	if (fetcher->is_searching) {
		fetcher->lines.length = fetcher->line_count = 0;
		fetcher->has_discarded = true;
		return 0;
	}
	pthread_mutex_lock(&fetcher->fetch->output_lock);
	int rc = writer_send(fetcher->fetch->out, &fetcher->lines, fetcher->line_count, err);
	pthread_mutex_unlock(&fetcher->fetch->output_lock);
	fetcher->line_count = 0;
	fetcher->has_written = true;
	return rc;
}

/* Hashes the lines from `offset` on, and drops those that an earlier run has written. */
static int skip_known_records(struct fetcher *fetcher, size_t offset, bool is_last,
			      struct error *err)
{
	const struct record_prefix skipped = fetcher->task.skipped;

	if (fetcher->prefix.length < skipped.length) {
		size_t length =
			(size_t)MIN(fetcher->lines.length, skipped.length - fetcher->prefix.length);
		const char *start = buf_get_text(&fetcher->lines);

		record_prefix_extend(&fetcher->prefix, start, length);
		for (const char *at = start; (at = memchr(at, '\n', length - (size_t)(at - start)));
		     at++)
			fetcher->line_count--;
		buf_drop_front(&fetcher->lines, length);
		fetcher->is_rewritten = skipped.length != PREFIX_LENGTH_ALL &&
					(is_last || fetcher->prefix.length == skipped.length) &&
					!record_prefix_equals(fetcher->prefix, skipped);
		if (fetcher->is_rewritten)
			return error_set(err, ERR_CONFLICT, "the object has been rewritten");
	}
	record_prefix_extend(&fetcher->prefix, buf_get_text(&fetcher->lines) + offset,
			     fetcher->lines.length - offset);
	return 0;
}

static int split_input(struct fetcher *fetcher, bool is_last, struct error *err)
{
	size_t offset = fetcher->lines.length;

	if (records_split(&fetcher->records, is_last, &fetcher->lines, &fetcher->line_count, err) <
	    0)
		return -1;
	if (fetcher->is_searching)
		orphans_search_lines(&fetcher->fetch->orphans, &fetcher->search,
				     buf_get_text(&fetcher->lines) + offset,
				     fetcher->lines.length - offset);
	return fetcher->fetch->processed ? skip_known_records(fetcher, offset, is_last, err) : 0;
}

/* Frees the memory of a large record. `lines` must hold nothing that is still needed. */
static void release_large_record(struct fetcher *fetcher)
{
	struct buf rest = {0};

	buf_add(&rest, fetcher->records.raw.data, fetcher->records.raw.length);
	buf_release(&fetcher->records.raw);
	fetcher->records.raw = rest;
	buf_release(&fetcher->lines);
	fetcher->has_large_record = false;
	pthread_mutex_unlock(&fetcher->fetch->large_record_lock);
}

static int split_records(void *context, struct error *err)
{
	struct fetcher *fetcher = context;

	if (split_input(fetcher, false, err) < 0)
		return -1;
	bool is_large = fetcher->records.raw.length > fetcher->fetch->max_buffer_size;
	bool ends_large_record = fetcher->has_large_record && !is_large;
	if (fetcher->lines.length &&
	    (fetcher->lines.length >= fetcher->fetch->max_buffer_size || ends_large_record) &&
	    write_lines(fetcher, err) < 0)
		return -1;
	if (ends_large_record)
		release_large_record(fetcher);
	if (is_large && !fetcher->has_large_record) {
		pthread_mutex_lock(&fetcher->fetch->large_record_lock);
		fetcher->has_large_record = true;
	}
	return 0;
}

static int add_raw_bytes(void *context, const char *data, size_t length, struct error *err)
{
	struct fetcher *fetcher = context;

	/* Bytes that were appended since the listing have not been read before. */
	if (fetcher->task.skipped.length == PREFIX_LENGTH_ALL)
		length = (size_t)MIN(length, fetcher->task.size - fetcher->raw_size);
	fetcher->raw_size += length;
	return gunzip_add(&fetcher->gunzip, data, length, err);
}

static int attempt_read(struct fetcher *fetcher, struct error *err)
{
	int rc = 0;

	fetcher->gunzip = (struct gunzip){
		.out = &fetcher->records.raw, .drain = split_records, .context = fetcher};
	fetcher->lines.length = fetcher->line_count = fetcher->raw_size = 0;
	fetcher->has_written = fetcher->is_rewritten = fetcher->has_discarded = false;
	fetcher->search.matches.length = 0;
	fetcher->prefix = fetcher->search.prefix = (struct record_prefix){0};
	if (store_read(fetcher->fetch->store, buf_get_text(&fetcher->key), add_raw_bytes, fetcher,
		       err) < 0 ||
	    gunzip_finish(&fetcher->gunzip, err) < 0 || split_input(fetcher, true, err) < 0 ||
	    (fetcher->has_large_record && write_lines(fetcher, err) < 0))
		rc = -1;
	gunzip_release(&fetcher->gunzip);
	fetcher->records.raw.length = 0;
	if (fetcher->has_large_record)
		release_large_record(fetcher);
	records_release(&fetcher->records);
	fetcher->records = (struct records){0};
	return rc;
}

static int explain_failure(struct fetcher *fetcher, struct error *err)
{
	const char *extension = strrchr(buf_get_text(&fetcher->key), '.');
	char *url = store_get_url(fetcher->fetch->store, buf_get_text(&fetcher->key));

	if (err->kind == ERR_NOT_FOUND) {
		error_set(err, ERR_RETRY, "the object was deleted after it had been listed");
		error_add_hint(err, "run this again; that is safe");
	} else if (err->kind == ERR_FAILED && extension && strcmp(extension, ".parquet") == 0) {
		error_set(err, ERR_FAILED, "the object is Parquet, and only JSON can be read");
		error_add_hint(err, "name a directory that holds only JSON");
	}
	error_wrap(err, "cannot read '%s'", url);
	free(url);
	return -1;
}

/* Succeeds without lines if the first pass finds the object rewritten. */
static int read_with_retries(struct fetcher *fetcher, struct error *err)
{
	struct backoff backoff = {0};

	while (attempt_read(fetcher, err) < 0) {
		if (fetcher->is_rewritten) {
			error_clear(err);
			fetcher->task.skipped = (struct record_prefix){0};
			fetcher->lines.length = fetcher->line_count = 0;
			if (fetcher->fetch->pass == PASS_KNOWN_OBJECTS)
				return 0;
		} else if (err->kind != ERR_RETRY || fetcher->has_written ||
			   backoff_wait(&backoff, 0, err) < 0) {
			return explain_failure(fetcher, err);
		}
	}
	return 0;
}

static int read_object(void *context, struct error *err)
{
	struct fetcher *fetcher = context;
	struct fetch_queue *fetch = fetcher->fetch;

	if (fetch->pass == PASS_NEW_CONTENT)
		fetcher->task.skipped = (struct record_prefix){0};
	fetcher->is_searching = fetch->orphans.items.length > 0;
	if (read_with_retries(fetcher, err) < 0)
		return -1;
	if (fetcher->is_searching) {
		fetcher->is_searching = false;
		fetcher->task.skipped = orphans_claim_match(&fetch->orphans, &fetcher->search);
		if ((fetcher->task.skipped.length || fetcher->has_discarded) &&
		    read_with_retries(fetcher, err) < 0)
			return -1;
	}
	if (fetcher->is_rewritten)
		read_task_mark_rewritten(&fetcher->task);
	else if (fetch->processed)
		processed_objects_set_prefix(fetch->processed, fetcher->task.index,
					     fetcher->prefix);
	return 0;
}

int fetch_write_objects(struct store *store, const struct spool *keys, size_t jobs,
			struct processed_objects *processed, struct writer *out, struct error *err)
{
	static const struct worker_steps steps = {dequeue_pass_task, read_object, write_lines};
	struct fetcher *fetchers = xcalloc(jobs, sizeof(*fetchers));
	struct fetch_queue fetch = {.store = store,
				    .keys = keys,
				    .max_buffer_size =
					    jobs == 1 ? WRITER_BLOCK : MAX_BUFFERED_SIZE / jobs,
				    .output_lock = PTHREAD_MUTEX_INITIALIZER,
				    .large_record_lock = PTHREAD_MUTEX_INITIALIZER,
				    .processed = processed,
				    .out = out};

	/* A fixed threshold, so that a freed record does not stay in its thread's arena. */
	mallopt(M_MMAP_THRESHOLD, MIB);
	for (size_t i = 0; i < jobs; i++)
		fetchers[i].fetch = &fetch;
	int rc = processed ? workers_run(&steps, fetchers, sizeof(*fetchers), jobs, err) : 0;
	if (processed)
		processed_objects_list_orphans(processed, &fetch.orphans);
	fetch.pass = PASS_NEW_CONTENT;
	fetch.offset = 0;
	if (rc == 0)
		rc = workers_run(&steps, fetchers, sizeof(*fetchers), jobs, err);
	buf_release(&fetch.orphans.items);
	for (size_t i = 0; i < jobs; i++) {
		buf_release(&fetchers[i].search.matches);
		buf_release(&fetchers[i].key);
		buf_release(&fetchers[i].lines);
	}
	free(fetchers);
	return rc;
}
