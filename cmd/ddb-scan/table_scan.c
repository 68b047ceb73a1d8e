#include "table_scan.h"

#include "base/calendar.h"
#include "format/json/documents.h"
#include "http/retry.h"

#include <math.h>

struct table_scan {
	struct dynamodb *table;
	const struct table_scan_options *options;
	pthread_mutex_t lock;
	double units;
	int64_t next_request_time; /* by time_get_monotonic() */
};

int table_scan_read_description(struct dynamodb *table, struct header *header, struct error *err)
{
	json_t *description = dynamodb_describe(table, &header->snapshot, err), *key, *attribute;
	size_t i, j;

	if (!description)
		return -1;
	json_array_foreach(json_get_member(description, "Table.KeySchema"), i, key) {
		const char *name = json_get_text(key, "AttributeName");

		json_array_foreach(json_get_member(description, "Table.AttributeDefinitions"), j,
				   attribute)
			if (name && json_has_text(attribute, "AttributeName", name))
				documents_add_key(&header->schema, name,
						  json_get_text(attribute, "AttributeType"));
	}
	json_decref(description);
	return header->schema.count
		       ? 0
		       : error_set(err, ERR_FAILED, "the table's description has no key");
}

/* Charges a page's cost to the rate limit, and returns the time of the next request. Idle time
 * accrues at most one second of capacity, so that a stalled reader is not followed by a burst. */
static int64_t charge_capacity(struct table_scan *shared, double units)
{
	int64_t earliest = time_get_monotonic() - SECOND;

	pthread_mutex_lock(&shared->lock);
	shared->units += units;
	if (shared->next_request_time < earliest)
		shared->next_request_time = earliest;
	if (shared->options->max_rcu)
		shared->next_request_time +=
			(int64_t)(units / shared->options->max_rcu * (double)SECOND);
	int64_t until = shared->next_request_time;
	pthread_mutex_unlock(&shared->lock);
	return until;
}

/* Aims for pages that together cost one second's allowance. */
static int64_t compute_page_limit(const struct table_scan_options *options,
				  const struct dynamodb_scan *scan)
{
	double share = (double)options->max_rcu / options->segments;
	double item_limit = scan->units > 0 ? share * (double)scan->count / scan->units : INFINITY;

	return (int64_t)fmax(1, fmin(fmin(item_limit, 4 * (double)scan->limit), INT32_MAX));
}

static int scan_segment(struct worker_pool *pool, void *context, size_t part, struct error *err)
{
	struct table_scan *shared = context;
	struct dynamodb_scan scan = {
		.segment = (int)part,
		.segments = shared->options->segments,
		.consistent = !shared->options->eventually_consistent,
		.limit = shared->options->max_rcu > 0,
		.cancel = &pool->failed,
	};
	int rc;

	while ((rc = dynamodb_read_next_page(shared->table, &scan, err)) == 0 &&
	       (rc = worker_pool_write(pool, &scan.items, scan.count, err)) == 0) {
		int64_t until = charge_capacity(shared, scan.units);

		if (!scan.cursor)
			break;
		if (scan.limit)
			scan.limit = compute_page_limit(shared->options, &scan);
		if ((rc = sleep_until(until, &pool->failed, err)) < 0)
			break;
	}
	dynamodb_scan_release(&scan);
	return rc;
}

int table_scan_run(struct dynamodb *table, const struct table_scan_options *options,
		   struct worker_pool *pool, int64_t *units, struct error *err)
{
	struct table_scan shared = {.table = table,
				    .options = options,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .next_request_time = time_get_monotonic()};

	pool->read_part = scan_segment;
	pool->context = &shared;
	pool->part_count = (size_t)options->segments;
	int rc = worker_pool_run(pool, pool->part_count, err);
	*units = (int64_t)ceil(shared.units);
	return rc;
}
