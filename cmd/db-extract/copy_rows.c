#include "copy_rows.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/workers.h"
#include "cli/log.h"
#include "cli/progress.h"
#include "db/catalog.h"
#include "db/registry.h"
#include "db/scan.h"
#include "extract/range_splitter.h"
#include "extract/row_encoder.h"

#include <inttypes.h>
#include <stdatomic.h>

struct row_copy {
	struct extract_plan *plan;
	struct writer *out;
	struct progress progress;
	struct range_splitter splitter;
	pthread_mutex_t write_mutex, split_mutex;
	_Atomic(struct extract_worker *) first_failed_worker;
};

/* One connection, and what turns its values into lines. */
struct extract_worker {
	struct row_copy *copy;
	pthread_t thread;
	struct db *db;
	struct masker *masker;
	struct row_encoder *encoder;
	struct db_value *values;
	struct watermark watermark; /* a shallow copy, for the newest cursor seen here */
	struct buf lines;
	size_t count;
	struct error err;
};

static int flush_rows(struct extract_worker *worker)
{
	struct row_copy *r = worker->copy;

	pthread_mutex_lock(&r->write_mutex);
	/* A server that always has more to send never makes the driver wait and notice a signal. */
	int rc = interrupt_check(&worker->err);
	if (rc == 0)
		rc = writer_send(r->out, &worker->lines, worker->count, &worker->err);
	progress_update(&r->progress, r->out->rows);
	pthread_mutex_unlock(&r->write_mutex);
	worker->count = 0;
	return rc;
}

static int reject_unset_cursor(struct extract_worker *worker)
{
	row_encoder_reject_row(worker->encoder, worker->values,
			       "the cursor is not set, so --settled cannot send it exactly once",
			       &worker->err);
	return error_add_hint(
		&worker->err,
		"use a cursor that every row has, such as COALESCE(updated_at, created_at)");
}

static int read_range(struct extract_worker *worker, const char *filter)
{
	const struct extract_source *source = &worker->copy->plan->source;
	const struct db_value *cursor =
		source->cursor_sql ? &worker->values[source->cursor_index] : NULL;
	char *sql = source_build_sql(source, filter);
	struct db *db = worker->db;
	size_t length;

	/* The ends of a range are values of the key. */
	if (!extract_plan_is_key_redacted(worker->copy->plan))
		log_verbose("running: %s", sql);
	int rc = db->driver->scan->start(db, sql, &source->columns, &worker->err);
	free(sql);
	while (rc >= 0 &&
	       (rc = db->driver->scan->read_row(db, worker->values, &length, &worker->err)) > 0) {
		if (cursor && !watermark_observe_value(&worker->watermark, cursor) &&
		    source->options->settled)
			return reject_unset_cursor(worker);
		if (row_encoder_add_row(worker->encoder, &worker->lines, worker->values, length,
					&worker->err) < 0)
			return -1;
		worker->count++;
		if (worker->lines.length >= WRITER_BLOCK && flush_rows(worker) < 0)
			return -1;
	}
	if (rc == 0)
		return flush_rows(worker);
	pthread_mutex_lock(&worker->copy->write_mutex);
	uint64_t rows = worker->copy->out->rows + worker->count;
	pthread_mutex_unlock(&worker->copy->write_mutex);
	if (rows == 0)
		return error_wrap(&worker->err, "cannot read %s", source_get_name(source));
	return error_wrap(&worker->err, "cannot read %s after row %" PRIu64,
			  source_get_name(source), rows);
}

static int read_ranges(struct extract_worker *worker)
{
	struct row_copy *r = worker->copy;
	struct buf filter = {0};
	int rc;

	do {
		filter.length = 0;
		buf_add(&filter, r->plan->filter.data, r->plan->filter.length);
		pthread_mutex_lock(&r->split_mutex);
		rc = range_splitter_add_next(&r->splitter, &filter, &worker->err);
		pthread_mutex_unlock(&r->split_mutex);
	} while (rc > 0 && (rc = read_range(worker, buf_get_text(&filter))) == 0);
	buf_release(&filter);
	return rc;
}

static void record_failure(struct extract_worker *worker)
{
	struct extract_worker *none = NULL;

	atomic_compare_exchange_strong(&worker->copy->first_failed_worker, &none, worker);
	interrupt_raise(); /* another worker may be waiting for a slow query */
}

static void *run_worker(void *argument)
{
	struct extract_worker *worker = argument;

	if (read_ranges(worker) < 0)
		record_failure(worker);
	db_close(worker->db);
	worker->db = NULL;
	return NULL;
}

static void *connect_worker(void *argument)
{
	struct extract_worker *worker = argument;
	const struct extract_plan *plan = worker->copy->plan;
	struct db_options options = plan->db->options;

	options.is_worker_connection = true;
	if (!(worker->db = db_connect(plan->options->url, &options, &worker->err))) {
		error_add_hint(&worker->err, "--jobs %d takes %d connections", plan->options->jobs,
			       plan->options->jobs + 1);
		record_failure(worker);
	}
	return NULL;
}

static void run_threads(struct extract_worker *workers, size_t count, void *(*run)(void *))
{
	size_t started = 0;

	while (started < count && thread_start(&workers[started].thread, run, &workers[started],
					       &workers[started].err) == 0)
		started++;
	if (started < count)
		record_failure(&workers[started]);
	while (started > 0)
		pthread_join(workers[--started].thread, NULL);
}

static int share_snapshot(struct extract_plan *plan, const struct extract_worker *workers,
			  size_t count, struct error *err)
{
	struct db **connections = xcalloc(count, sizeof(struct db *));

	for (size_t i = 0; i < count; i++)
		connections[i] = workers[i].db;
	int rc = plan->db->driver->scan->share_snapshot(plan->db, &plan->source.table, connections,
							count, err);
	free(connections);
	if (rc == 0) {
		log_note(
			"%s is read over one connection, since --jobs %zu cannot share a snapshot: %s",
			source_get_name(&plan->source), count, err->message);
		error_clear(err);
	}
	return rc;
}

/* The plan's own connection holds the locks, and finds the ranges. Returns 0, having read nothing,
 * if the workers cannot share a snapshot. A worker's failure is in `first_failed_worker`. */
static int read_in_parallel(struct row_copy *r, struct extract_worker *workers, size_t count,
			    struct error *err)
{
	run_threads(workers, count, connect_worker);
	int rc = r->first_failed_worker ? -1 : share_snapshot(r->plan, workers, count, err);
	if (rc > 0)
		run_threads(workers, count, run_worker);
	for (size_t i = 0; i < count; i++)
		db_close(workers[i].db);
	return rc;
}

/* Returns 1 if the rows are worth splitting and can be split. */
static int prepare_splitter(struct row_copy *r, struct error *err)
{
	struct extract_plan *plan = r->plan;
	const struct db_catalog_ops *catalog = plan->db->driver->catalog;
	/* The cursor's index finds a few changes sooner than any number of scans would. */
	bool is_incremental = plan->source.cursor_sql && plan->watermark.start != CURSOR_NONE;

	r->splitter = (struct range_splitter){.jobs = plan->options->jobs,
					      .within = buf_get_text(&plan->batch.range)};
	if (plan->options->jobs == 1 || is_incremental || source_is_sample(&plan->source))
		return 0;
	int combines_rows = source_combines_rows(&plan->source, plan->db, err);
	if (combines_rows > 0)
		log_note("%s is read over one connection: --select combines rows",
			 source_get_name(&plan->source));
	if (combines_rows != 0)
		return combines_rows < 0 ? -1 : 0;
	if (catalog->count_blocks && plan->batch.range.length == 0 &&
	    catalog->count_blocks(plan->db, &plan->source.table, &r->splitter.blocks, err) < 0)
		return -1;
	if (r->splitter.blocks > 0)
		return r->splitter.blocks > 1;
	int rc = plan->options->table ? extract_plan_open_key_order(plan, err) : 0;
	r->splitter.order = &plan->order;
	r->splitter.expected_rows = plan->batch.up_to.count ? plan->options->max_rows
							    : plan->source.table.estimated_rows;
	if (rc == 0)
		log_note("%s is read over one connection: --jobs needs --table, with a key",
			 source_get_name(&plan->source));
	return rc;
}

static int64_t estimate_row_count(const struct extract_plan *plan)
{
	if (plan->batch.up_to.count)
		return plan->options->max_rows;
	return plan->filter.length || plan->options->where ? 0 : plan->source.table.estimated_rows;
}

static struct extract_worker *workers_new(struct row_copy *r, size_t count)
{
	struct extract_worker *workers = xcalloc(count, sizeof(*workers));
	struct extract_plan *plan = r->plan;

	for (struct extract_worker *worker = workers; worker < workers + count; worker++) {
		worker->copy = r;
		worker->masker = masker_copy(plan->masker);
		worker->encoder = row_encoder_new(&plan->mapping, worker->masker);
		worker->values = xcalloc(plan->source.columns.count, sizeof(*worker->values));
		worker->watermark = plan->watermark;
	}
	return workers;
}

static void workers_free(struct extract_worker *workers, size_t count)
{
	for (struct extract_worker *worker = workers; worker < workers + count; worker++) {
		row_encoder_free(worker->encoder);
		masker_free(worker->masker);
		free(worker->values);
		buf_release(&worker->lines);
	}
	free(workers);
}

int copy_rows(struct extract_plan *plan, struct writer *out, json_t **counters, struct error *err)
{
	struct row_copy r = {.plan = plan,
			     .out = out,
			     .write_mutex = PTHREAD_MUTEX_INITIALIZER,
			     .split_mutex = PTHREAD_MUTEX_INITIALIZER};
	int is_split = prepare_splitter(&r, err);
	size_t count = is_split > 0 ? (size_t)plan->options->jobs : 1;
	struct extract_worker *workers = workers_new(&r, count);

	r.progress = progress_start(plan->header.source, estimate_row_count(plan));
	if (is_split > 0)
		is_split = read_in_parallel(&r, workers, count, err);
	int rc = is_split < 0 ? -1 : 0;
	workers->db = plan->db;
	if (is_split == 0 && read_range(workers, buf_get_text(&plan->filter)) < 0)
		record_failure(workers);
	progress_stop(&r.progress);
	if (r.first_failed_worker) {
		*err = r.first_failed_worker->err;
		rc = -1;
	}
	for (size_t i = 0; i < count; i++) {
		if (workers[i].watermark.newest > plan->watermark.newest)
			plan->watermark.newest = workers[i].watermark.newest;
		if (i > 0)
			row_encoder_add_counts(workers->encoder, workers[i].encoder);
	}
	*counters = rc == 0 ? row_encoder_report_counters(workers->encoder) : NULL;
	workers_free(workers, count);
	range_splitter_release(&r.splitter);
	return rc;
}
