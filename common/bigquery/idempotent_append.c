#include "bigquery/idempotent_append.h"

#include "base/calendar.h"
#include "base/decimal.h"
#include "bigquery/job.h"
#include "bigquery/partitioning.h"
#include "bigquery/sql.h"
#include "cli/log.h"
#include "protocol/cursor_value.h"

struct cursor {
	const char *name;
	const json_t *field; /* as staged */
	enum type_kind kind;
	int scale; /* of a decimal, which is compared as an integer times 10^-scale */
};

static enum type_kind get_cursor_kind(const json_t *field)
{
	if (bq_field_has_type(field, BQ_DATE))
		return TYPE_DATE;
	if (bq_field_has_type(field, BQ_DATETIME))
		return TYPE_DATETIME;
	return bq_field_has_type(field, BQ_TIMESTAMP) ? TYPE_TIMESTAMP : TYPE_INT64;
}

/* Appends the number `text` times 10^`exponent`, with `scale` digits after the point. */
static void add_shifted_number(struct buf *out, const char *text, int exponent, int scale)
{
	struct decimal number = {0};

	if (decimal_parse(&number, text, strlen(text))) {
		number.point += number.digits.length ? exponent : 0;
		buf_add_decimal(out, &number, scale);
	}
	buf_release(&number.digits);
}

static cursor_value parse_number(const struct cursor *cursor, const char *text)
{
	struct buf integer = {0};

	add_shifted_number(&integer, text, cursor->scale, 0);
	cursor_value value = cursor_value_parse(TYPE_INT64, integer.data, integer.length, NULL);
	buf_release(&integer);
	return value;
}

/* To free. */
static char *format_number(const struct cursor *cursor, cursor_value value, char point)
{
	char integer[CURSOR_TEXT_BUFFER_SIZE];
	struct buf text = {0};

	add_shifted_number(&text, cursor_value_format(integer, TYPE_INT64, value), -cursor->scale,
			   cursor->scale);
	if (cursor->scale)
		text.data[text.length - (size_t)cursor->scale - 1] = point;
	return buf_detach(&text);
}

/* Gives CURSOR_NONE for a position without a value. A time without a zone stays as it is. */
static int parse_position(const struct cursor *cursor, const struct position *position,
			  cursor_value *value, struct error *err)
{
	*value = CURSOR_NONE;
	if (!position || !position->value)
		return 0;
	*value = cursor_type_is_time(cursor->kind)
			 ? cursor_value_parse(TYPE_DATETIME, position->value,
					      strlen(position->value), NULL)
			 : parse_number(cursor, position->value);
	if (*value != CURSOR_NONE)
		return 0;
	return error_set(err, ERR_FAILED, "cannot record the position '%s'", position->value);
}

/* A label holds a position as a number with '_' for its point: microseconds for a time. */
static cursor_value parse_label(const struct cursor *cursor, const char *label)
{
	char text[COMMIT_LOG_LABEL_BUFFER_SIZE], *point;

	snprintf(text, sizeof(text), "%s", label ?: "");
	if ((point = strchr(text, '_')))
		*point = '.';
	return parse_number(cursor, text);
}

static void add_predicate(struct buf *sql, const char *row, const struct cursor *cursor,
			  const char *comparison, cursor_value value)
{
	char text[CURSOR_TEXT_BUFFER_SIZE], *number = format_number(cursor, value, '.');

	if (cursor_type_is_time(cursor->kind) && value >= EARLIEST_TIME && value <= LATEST_TIME)
		sql_add(sql, " AND %s.%N %s %s %L", row, cursor->name, comparison,
			bq_field_get_type_name(cursor->field),
			cursor_value_format(text, cursor->kind, value));
	else
		sql_add(sql, " AND CAST(%s.%N AS BIGNUMERIC) %s BIGNUMERIC %L", row, cursor->name,
			comparison, number);
	free(number);
}

static bool rereads_start(const struct header *header)
{
	const struct position *saved = sync_state_get_position(header->state);

	return saved && saved->rereads_value;
}

/* Returns 1 if the target has a row past `start` and up to `end`, where those are set, or may
 * have; 0 if it has none; or -1. */
static int has_rows(const struct header *header, const struct bq_commit *commit,
		    const struct cursor *cursor, cursor_value start, cursor_value end,
		    struct error *err)
{
	struct bq *bq = commit->bq;
	const struct bq_target *target = commit->target;
	const json_t *column = bq_fields_find(target->plan.fields, cursor->name);
	struct buf sql = {0};
	json_t *reply;

	if (bq->dry_run || (cursor_type_is_time(cursor->kind)
				    ? !bq_fields_have_same_type(cursor->field, column, false)
				    : !bq_field_get_digits(column, &(struct digits){0})))
		return 1;
	sql_add(&sql, "SELECT 1 FROM %N AS " OLD_ROW " WHERE ", target->name.text);
	bq_partitioning_add_match_all(&sql, target->table.resource, OLD_ROW);
	if (start != CURSOR_NONE)
		add_predicate(&sql, OLD_ROW, cursor, rereads_start(header) ? ">=" : ">", start);
	if (end != CURSOR_NONE)
		add_predicate(&sql, OLD_ROW, cursor, "<=", end);
	buf_add_text(&sql, " LIMIT 1");
	int rc = bq_query_run(bq, buf_get_text(&sql), &reply, err) < 0
			 ? -1
			 : bq_query_get_value(reply, 0, 0) != NULL;
	json_decref(reply);
	buf_release(&sql);
	return rc;
}

/* Two shards can have one fingerprint and one target, but not one state. */
static void format_position_label(char name[COMMIT_LOG_LABEL_BUFFER_SIZE],
				  const struct header *header, const struct bq_commit *commit)
{
	const struct sync_state *state = header->state;
	json_t *identity =
		json_pack("[s? s? s? s]", commit->batch->receipt->position->fingerprint,
			  state ? state->url : NULL, header->source, header->settled_column);
	struct buf text = {0};

	if (header->shard_id)
		json_array_append_new(identity, json_string(header->shard_id));
	buf_add_json(&text, identity);
	bq_commit_log_format_position_label(name, buf_get_text(&text));
	buf_release(&text);
	json_decref(identity);
}

static int reject_unknown_overlap(const struct header *header, const struct bq_commit *commit,
				  struct error *err)
{
	const struct bq_commit_log *commit_log = &commit->commit_log;
	const char *column = header->settled_column;
	const struct position *position = sync_state_get_position(header->state);
	const char *saved = position ? position->value : NULL;
	bool is_expired = bq_commit_log_is_checkpoint_expired(commit_log);

	error_set(err, ERR_FAILED, "the table may have rows past the saved position, %s",
		  is_expired ? "and BigQuery no longer remembers which run appended them"
			     : "from a replace or a merge, and append would add them twice");
	if (saved)
		error_add_hint(
			err,
			"delete its rows whose '%s' is past %s, and they are sent again; or give "
			"'state-put --set' a value just past the highest",
			column, saved);
	else
		error_add_hint(err,
			       "empty it, or give 'db-extract --since' a value just past its "
			       "highest '%s'",
			       column);
	const char *when = "if they are not this sync's rows";
	return is_expired ? bq_commit_log_hint_restart(&commit->target->name, when, err)
			  : bq_commit_log_hint_append(commit_log, &commit->target->name, when, err);
}

/* Leaves in `done` how far the target has the rows already; nothing if it has none of them. */
static int find_overlap(const struct header *header, struct bq_commit *commit,
			const struct cursor *cursor, cursor_value *done, struct error *err)
{
	cursor_value start;
	int found = 0;

	if (parse_position(cursor, sync_state_get_position(header->state), &start, err) < 0)
		return -1;
	/* The table is queried too, so that rows which were deleted can be loaded again. */
	if (*done != CURSOR_NONE && (*done > start || rereads_start(header)))
		found = has_rows(header, commit, cursor, start, *done, err);
	if (found == 0)
		*done = CURSOR_NONE;
	if (found < 0 || commit->bq->dry_run ||
	    (bq_commit_log_ends_with_append(&commit->commit_log) &&
	     !bq_commit_log_is_checkpoint_expired(&commit->commit_log)))
		return found < 0 ? -1 : 0;
	found = has_rows(header, commit, cursor, *done != CURSOR_NONE ? *done : start, CURSOR_NONE,
			 err);
	return found > 0 ? reject_unknown_overlap(header, commit, err) : found;
}

static int count_fraction_digits(const char *number)
{
	const char *point = number ? strpbrk(number, "._") : NULL;

	return point ? (int)strlen(point + 1) : 0;
}

/* That of the positions: the column's own scale may leave too few digits for their values. */
static int find_scale(const struct header *header, const struct bq_commit *commit,
		      const char *label_name)
{
	const struct position *start = sync_state_get_position(header->state);
	const struct position *end = commit->batch->receipt->position;
	int scale = count_fraction_digits(json_get_text(commit->commit_log.labels, label_name));

	scale = MAX(scale, count_fraction_digits(start ? start->value : NULL));
	return MAX(scale, count_fraction_digits(end ? end->value : NULL));
}

int bq_idempotent_append_configure(const struct header *header, struct bq_commit *commit,
				   struct buf *filter, struct error *err)
{
	struct cursor cursor = {.name = header->settled_column};
	char name[COMMIT_LOG_LABEL_BUFFER_SIZE];
	cursor_value end, done = CURSOR_NONE;

	if (!cursor.name)
		return 0;
	if (!(cursor.field = bq_fields_find(commit->batch->fields, cursor.name))) {
		error_set(err, ERR_FAILED, "the cursor '%s' is not among the columns", cursor.name);
		return error_add_hint(
			err,
			"keep that column in the stream, to identify the rows already appended");
	}
	cursor.kind = get_cursor_kind(cursor.field);
	format_position_label(name, header, commit);
	if (!cursor_type_is_time(cursor.kind))
		cursor.scale = find_scale(header, commit, name);
	if (parse_position(&cursor, commit->batch->receipt->position, &end, err) < 0)
		return -1;
	if (end == CURSOR_NONE)
		return 0;
	if (commit->kind == COMMIT_APPEND) {
		done = parse_label(&cursor, json_get_text(commit->commit_log.labels, name));
		if (find_overlap(header, commit, &cursor, &done, err) < 0)
			return -1;
	}
	if (done != CURSOR_NONE) {
		add_predicate(filter, NEW_ROW, &cursor, ">", done);
		log_note("leaving out the rows that an earlier run has appended");
	}
	char *label = format_number(&cursor, MAX(done, end), '_');
	json_object_set_new(commit->entries, name, json_string(label));
	free(label);
	return 0;
}
