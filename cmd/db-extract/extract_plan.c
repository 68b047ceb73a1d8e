#include "extract_plan.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "cli/log.h"
#include "db/activity.h"
#include "db/dialect.h"
#include "db/registry.h"
#include "fingerprint.h"
#include "protocol/receipt.h"
#include "stream_header.h"

#define DEFAULT_LOOKBACK (5 * MINUTE)
/* Longer than any real lag, so that such a stream outranks only earlier ones of its own kind. */
#define UNBOUNDED_LAG (3650 * DAY)

static int map_columns(struct extract_plan *plan, struct error *err)
{
	struct extract_source *source = &plan->source;

	plan->mapping = (struct column_mapping){
		.source_name = source_get_name(source),
		.table = &source->table,
		.columns = &source->columns,
		.internal_count = (size_t)source->adds_cursor + (plan->options->shard_id != NULL),
		.options = &plan->options->columns,
		.has_table_columns = source->selects_by_name,
		.converts_charsets = plan->db->driver->dialect->converts_charsets,
		.has_zone = plan->options->timezone != NULL,
		.schema = &plan->header.schema,
	};
	if (column_mapping_build(&plan->mapping, err) < 0)
		return -1;
	return stream_header_describe_columns(&plan->header, &plan->mapping, source, err);
}

static int prepare_masks(struct extract_plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->header.schema.count && !plan->masker; i++)
		if (plan->mapping.items[i].mask == MASK_HMAC && !(plan->masker = masker_new(err)))
			return -1;
	return 0;
}

static bool is_cursor_redacted(const struct extract_plan *plan)
{
	const struct extract_source *source = &plan->source;

	if (!source->cursor_column)
		return false;
	for (size_t i = 0; i < plan->header.schema.count; i++)
		if (plan->mapping.items[i].mask &&
		    strcmp(source->columns.items[plan->mapping.items[i].from].name,
			   source->cursor_column->name) == 0)
			return true;
	return list_has(&plan->options->columns.excluded, source->cursor_column->name);
}

static int compute_watermark(struct extract_plan *plan, const struct position *saved,
			     struct error *err)
{
	const struct extract_options *options = plan->options;
	const struct extract_source *source = &plan->source;
	struct watermark_request request = {
		.from = source->from,
		.table = &source->table,
		.cursor_sql = source->cursor_sql,
		.indexed_sql = source->indexed_cursor_sql,
		.column = &source->columns.items[source->cursor_index],
		.is_nullable = !source->cursor_column || source->cursor_column->is_nullable,
		.saved = saved,
		.since = options->since,
		.will_save = options->state && !plan->batch.earlier,
		.reads_partial_range = options->max_rows > 0,
		.lookback = options->lookback < 0 ? DEFAULT_LOOKBACK : options->lookback,
		.lookback_is_given = options->lookback >= 0,
		.has_zone = options->timezone != NULL,
		.finalized_only = options->settled,
		.is_redacted = is_cursor_redacted(plan),
	};

	if (watermark_compute(&plan->watermark, plan->db, &request, err) < 0)
		return -1;
	db_add_condition(&plan->filter, buf_get_text(&plan->watermark.filter));
	return 0;
}

/* The primary key if there is one, since an index serves it. */
static const struct list *get_ordering_key(const struct extract_plan *plan)
{
	const struct db_table *table = &plan->source.table;

	return table->key.count ? &table->key : &plan->options->columns.key;
}

int extract_plan_open_key_order(struct extract_plan *plan, struct error *err)
{
	const struct list *key = get_ordering_key(plan);

	if (plan->order.db)
		return 1;
	for (size_t i = 0; i < key->count; i++)
		if (!db_table_find_column(&plan->source.table, key->items[i]))
			return 0;
	if (key->count == 0)
		return 0;
	return key_order_open(&plan->order, plan->db, plan->source.from, &plan->source.table, key,
			      err) < 0
		       ? -1
		       : 1;
}

bool extract_plan_is_key_redacted(const struct extract_plan *plan)
{
	const struct list *key = get_ordering_key(plan);

	for (size_t i = 0; i < key->count; i++)
		if (list_has(&plan->options->columns.excluded, key->items[i]))
			return true;
	for (size_t i = 0; i < plan->header.schema.count; i++) {
		const char *name = plan->source.columns.items[plan->mapping.items[i].from].name;

		/* A column with a name of its own may be the key under an alias. */
		if (plan->mapping.items[i].mask &&
		    (list_has(key, name) || !db_table_find_column(&plan->source.table, name)))
			return true;
	}
	return false;
}

/* Whether the stream's key is the table's primary key, with its values unchanged. */
static bool has_primary_key(const struct extract_plan *plan)
{
	const struct schema *schema = &plan->header.schema;
	const struct extract_source *source = &plan->source;
	size_t key_count = schema->key_count - (schema->key_count && plan->options->shard_id);
	bool is_same = source->selects_by_name && key_count == source->table.key.count;

	for (size_t i = 0; is_same && i < key_count; i++) {
		const struct db_column *origin =
			&source->columns.items[plan->mapping.items[schema->key[i]].from];

		is_same = list_has(&source->table.key, origin->name) &&
			  origin->type.kind == schema->columns[schema->key[i]].type.kind;
	}
	return is_same && key_count > 0;
}

static int limit_batch(struct extract_plan *plan, struct error *err)
{
	struct buf requested = {0};

	if (extract_plan_is_key_redacted(plan) && !plan->batch.earlier) {
		log_note(
			"%s is read in one run: a batch would put its masked or excluded key in the state",
			source_get_name(&plan->source));
		return 0;
	}
	int rc = source_combines_rows(&plan->source, plan->db, err);
	if (rc > 0)
		log_note("%s is read in one run: --select combines rows",
			 source_get_name(&plan->source));
	if (rc < 0 || (rc > 0 && !plan->batch.earlier))
		return rc < 0 ? -1 : 0;
	plan->batch.is_unique = has_primary_key(plan);
	rc = extract_plan_open_key_order(plan, err);
	if (rc == 0)
		return error_set(
			err, ERR_USAGE,
			"--max-rows with --state needs a primary key, or --key with the source's own columns");
	db_add_condition(&requested, buf_get_text(&plan->filter));
	db_add_condition(&requested, plan->options->where ? plan->options->where : "");
	if (rc > 0)
		rc = key_batch_limit(
			&plan->batch, &plan->order, buf_get_text(&requested),
			extract_plan_is_key_redacted(plan) ? 0 : plan->options->max_rows, err);
	db_add_condition(&plan->filter, buf_get_text(&plan->batch.range));
	buf_release(&requested);
	return rc;
}

static int choose_rows(struct extract_plan *plan, struct error *err)
{
	const struct extract_options *options = plan->options;
	const struct position *saved = sync_state_get_position(plan->header.state);

	plan->fingerprint = fingerprint_compute(&plan->source, &plan->mapping, plan->masker);
	key_batch_resume(&plan->batch, saved);
	if (fingerprint_check(plan->header.state, plan->fingerprint, err) < 0 ||
	    (options->cursor && compute_watermark(plan, saved, err) < 0))
		return -1;
	if (plan->batch.earlier && options->settled)
		return error_set(
			err, ERR_USAGE,
			"the state is in the middle of a read by --max-rows, which --settled cannot resume");
	if (options->state && (options->max_rows || plan->batch.earlier))
		return limit_batch(plan, err);
	return 0;
}

/* Rows from a replica that lags must not pass for newer than the rows that it lacks. */
static int set_snapshot_time(struct extract_plan *plan, struct error *err)
{
	int64_t lookback = plan->options->lookback;
	struct header *header = &plan->header;
	struct db_data_time data = {0};

	if (plan->db->driver->activity->get_data_time(plan->db, &data, err) < 0)
		return -1;
	header->snapshot = data.time;
	if (!data.lag_hint)
		return 0;
	if (lookback >= 0) {
		header->snapshot = MAX(MIN(data.time, data.now - lookback), 0);
		free(data.lag_hint);
		return 0;
	}
	header->snapshot = data.now - UNBOUNDED_LAG;
	header->lag_hint = data.lag_hint;
	log_note("%s: the replica's lag is unknown, so its snapshot is dated ten years back and "
		 "cannot replace newer rows; state the longest lag, as in --lookback 1h, or %s",
		 source_get_name(&plan->source), data.lag_hint);
	return 0;
}

/* The position comes first, then the snapshot's time; the snapshot itself is taken last. */
int extract_plan_build(struct extract_plan *plan, const struct extract_options *options,
		       struct error *err)
{
	struct header *header = &plan->header;

	plan->options = options;
	header_start_run(header);
	if (options->state && !(header->state = sync_state_read(options->state, "db-extract", err)))
		return -1;
	if (!(plan->db = db_connect(options->url, &options->db, err)) ||
	    source_open(&plan->source, plan->db, options, err) < 0 || map_columns(plan, err) < 0 ||
	    prepare_masks(plan, err) < 0)
		return -1;
	if (choose_rows(plan, err) < 0)
		return error_wrap(err, "%s", source_get_name(&plan->source));
	header->source = xstrdup(source_get_name(&plan->source));
	header->timezone = xstrdup_or_null(options->timezone);
	header->cursor = xstrdup_or_null(options->cursor);
	header->is_row_limited = options->max_rows || plan->batch.earlier;
	header->dry_run = options->dry_run;
	return set_snapshot_time(plan, err);
}

/* Where the read began: the saved position, or on a first run that of --since. */
static struct position *copy_start_position(struct extract_plan *plan)
{
	if (plan->header.state->position)
		return position_copy(plan->header.state->position);
	struct position *position = position_new();
	if (plan->options->cursor)
		watermark_add_start(&plan->watermark, position);
	return position;
}

struct position *extract_plan_build_position(struct extract_plan *plan, uint64_t rows)
{
	const char *cursor = plan->options->cursor;

	if (!plan->options->state)
		return NULL;
	struct position *start = copy_start_position(plan);
	struct position *end = cursor ? position_copy(watermark_finish_position(&plan->watermark))
				      : position_new();
	struct position *position = key_batch_build_position(&plan->batch, start, end, rows);
	free(position->fingerprint);
	free(position->cursor);
	position->fingerprint = xstrdup(plan->fingerprint);
	position->cursor = xstrdup_or_null(cursor);
	position_free(start);
	position_free(end);
	return position;
}

static void describe_cursor(const struct extract_source *source)
{
	const char *cursor = source->options->cursor;

	if (source->cursor_is_xmin)
		log_note("the cursor xmin can have no index: each run scans the table");
	else if (source->indexed_cursor_sql)
		log_note("the cursor %s uses the index of its first column", cursor);
	else if (source->query || !source->cursor_column)
		log_note(
			"the cursor %s is not a table's column: EXPLAIN the query to see whether an index serves it",
			cursor);
	else if (source->cursor_column->leads_index)
		log_note("the cursor %s has an index", cursor);
	else
		log_note(
			"the cursor %s has no index, so each run scans the table: CREATE INDEX NAME ON %s (%s);",
			cursor, source->table.sql, source->cursor_sql);
}

void extract_plan_log(struct extract_plan *plan)
{
	const struct schema *schema = &plan->header.schema;
	char *sql = source_build_sql(&plan->source, buf_get_text(&plan->filter));
	char type[TYPE_NAME_BUFFER_SIZE];

	log_note("would run: %s", sql);
	free(sql);
	for (size_t i = 0; i < schema->count; i++) {
		const char *name = schema->columns[i].name;
		const char *origin = plan->source.columns.items[plan->mapping.items[i].from].name;
		bool is_renamed = strcmp(name, origin) != 0;

		log_note("column %s: %s%s%s%s%s", name,
			 type_format_name(type, schema->columns[i].type),
			 plan->mapping.items[i].mask ? ", masked" : "",
			 schema_is_key(schema, i) ? ", key" : "", is_renamed ? ", from " : "",
			 is_renamed ? origin : "");
	}
	if (plan->options->cursor)
		describe_cursor(&plan->source);
}

void extract_plan_release(struct extract_plan *plan)
{
	db_close(plan->db);
	buf_release(&plan->filter);
	key_batch_release(&plan->batch);
	key_order_release(&plan->order);
	watermark_release(&plan->watermark);
	free(plan->fingerprint);
	masker_free(plan->masker);
	column_mapping_release(&plan->mapping);
	header_release(&plan->header);
	source_release(&plan->source);
}
