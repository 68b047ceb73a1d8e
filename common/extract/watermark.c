#include "extract/watermark.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/zone.h"
#include "cli/log.h"
#include "db/activity.h"
#include "db/catalog.h"
#include "db/dialect.h"
#include "extract/open_transactions.h"
#include "extract/source_clock.h"

#define MAX_UNITS_PER_SECOND 1000000000 /* of an integer that is a Unix time */

struct watermark_context {
	struct watermark *w;
	struct db *db;
	const struct watermark_request *request;
	struct open_transactions open;
	int64_t now;
	int64_t settled_until; /* every write before it is below the bound; or UNKNOWN_TIME */
	struct error *err;
};

static int reject_value(const struct cursor *c, const char *origin, const char *text,
			struct error *err)
{
	error_set(err, ERR_USAGE, "%s '%s' is not a valid value of the cursor %s", origin, text,
		  c->sql);
	if (!cursor_is_time(c))
		return error_add_hint(err, "give an integer");
	return error_add_hint(
		err, "give a time such as 2024-01-31, '2024-01-31 12:00:00' or "
		     "2024-01-31T12:00:00+09:00; --since also takes a duration such as 1d");
}

static int start_from_since(struct watermark_context *context)
{
	struct watermark *w = context->w;
	const char *since = context->request->since;
	bool is_instant = false;
	int64_t span;

	w->reads_start = true;
	if (cursor_is_time(&w->cursor) && parse_duration(since, &span)) {
		w->start = cursor_from_instant(&w->cursor, context->now - span);
		is_instant = true;
	} else if ((w->start = cursor_from_text(&w->cursor, since)) == CURSOR_NONE) {
		return reject_value(&w->cursor, "--since", since, context->err);
	} else {
		parse_time(since, strlen(since), &span, &is_instant);
	}
	if (is_instant && cursor_has_unknown_timezone(&w->cursor) &&
	    context->request->finalized_only)
		return error_set(context->err, ERR_USAGE,
				 "the cursor has no zone, so --settled --since %s needs --timezone",
				 since);
	return 0;
}

static int find_start(struct watermark_context *context)
{
	struct watermark *w = context->w;
	const char *saved = context->request->saved ? context->request->saved->value : NULL;

	if (!saved)
		return context->request->since && !context->request->saved
			       ? start_from_since(context)
			       : 0;
	w->start = cursor_from_text(&w->cursor, saved);
	w->reads_start = context->request->saved->rereads_value;
	if (w->start != CURSOR_NONE)
		return 0;
	reject_value(&w->cursor, "the saved position", saved, context->err);
	context->err->kind = ERR_FAILED;
	context->err->reason = REASON_NEEDS_RESYNC;
	return error_add_hint(context->err,
			      "correct it with 'state-put --set', or start again with --reset");
}

/* The lowest cursor value of a write at `instant`. CURSOR_NONE for an integer cursor, unless the
 * start reads as a Unix time between `instant` and a day past `latest`. */
static cursor_value convert_instant(const struct watermark *w, int64_t instant, int64_t latest)
{
	if (cursor_is_time(&w->cursor))
		return cursor_from_instant(&w->cursor, instant);
	for (cursor_value per_second = 1; per_second <= MAX_UNITS_PER_SECOND; per_second *= 1000)
		if (w->start >= instant / SECOND * per_second &&
		    w->start < (latest + DAY) / SECOND * per_second)
			return instant / SECOND * per_second;
	return CURSOR_NONE;
}

static int reject_clock_step(const struct watermark_context *context, cursor_value restart)
{
	const struct watermark *w = context->w;
	char start[CURSOR_TEXT_BUFFER_SIZE], text[CURSOR_TEXT_BUFFER_SIZE];

	error_set(context->err, ERR_FAILED,
		  "the source's clock was set back behind the saved position %s, so --settled "
		  "cannot tell new rows from those already sent",
		  cursor_format_value(&w->cursor, start, w->start));
	cursor_format_value(&w->cursor, text, restart);
	error_add_hint(context->err,
		       "delete the destination's rows whose %s is %s or later, and send them "
		       "again with: state-put --set '%s'",
		       w->cursor.sql, text, text);
	return error_add_hint(
		context->err,
		"or, if no row was written meanwhile, give 'state-put --set' a value just past %s",
		start);
}

/* Writes since the last run have cursors of `earliest` or later, less the lookback. `latest` is the
 * highest time that the clock is known to have shown. */
static int rewind_start(struct watermark_context *context, int64_t earliest, int64_t latest)
{
	struct watermark *w = context->w;
	const struct watermark_request *request = context->request;
	cursor_value restart =
		convert_instant(w, earliest - request->lookback - CLOCK_STEP_TOLERANCE, latest);
	char text[CURSOR_TEXT_BUFFER_SIZE];

	if (restart == CURSOR_NONE || restart > w->start)
		return 0;
	if (request->finalized_only) {
		/* The lookback absorbs a smaller step, and a start that the user set is trusted. */
		cursor_value lowest = convert_instant(w, earliest, latest);
		bool is_safe = lowest == CURSOR_NONE || lowest > w->start || w->reads_start;

		return is_safe ? 0 : reject_clock_step(context, restart);
	}
	log_note("the source's clock was set back, so rows are read again from %s = %s",
		 w->cursor.sql, cursor_format_value(&w->cursor, text, restart));
	w->start = restart;
	w->reads_start = true;
	return 0;
}

/* A position that was saved while the source's clock was fast must not hide later writes. */
static int handle_clock_step(struct watermark_context *context, const struct source_clock *clock)
{
	struct watermark *w = context->w;
	const struct clock_record *saved = &w->saved.clock;
	int64_t step = source_clock_measure_step(clock, saved);

	/* Without a record, a position in the future shows a step, but not its size. */
	bool is_in_future = !saved->is_present && !w->reads_start && cursor_is_time(&w->cursor) &&
			    w->start > cursor_from_instant(&w->cursor, context->now);

	w->next.clock = source_clock_to_record(clock);
	if (step == 0 && !is_in_future)
		return 0;
	/* These bounds are by the clock before the step. */
	transaction_bounds_release(&w->saved.transactions);
	if (step > 0)
		return rewind_start(context, saved->source - step,
				    MAX(saved->source, context->now));
	return rewind_start(context, context->now - DAY, context->now);
}

/* The time below which cursors are final. Our own clock caps it, in case the source's is fast. */
static int64_t compute_final_time(const struct watermark_context *context)
{
	int64_t local_now = time_get_now();

	return MIN(context->open.oldest_start, local_now) - context->request->lookback;
}

static int reject_transactions_not_visible(const struct watermark_context *context,
					   bool lookback_suffices)
{
	const struct db_activity *activity = &context->open.activity;
	const struct db_table *table = context->request->table;

	error_set(context->err, ERR_FAILED,
		  "cannot see the open transactions, because %s; a late commit could be missed",
		  activity->not_visible_reason);
	if (activity->hint)
		error_add_hint(context->err, "%s", activity->hint);
	if (lookback_suffices)
		error_add_hint(
			context->err,
			"%sstate your own bound on the length of a transaction%s: --lookback 1h",
			activity->hint ? "or " : "",
			activity->is_replica ? " and of its delay" : "");
	else
		error_add_hint(context->err, "or use a time cursor with --lookback");
	if (table && table->has_xmin && !context->request->finalized_only)
		error_add_hint(context->err, "or scan the table on each run: --cursor xmin");
	return -1;
}

static void move_bounds(struct transaction_bounds *to, struct transaction_bounds *from)
{
	*to = *from;
	*from = (struct transaction_bounds){0};
}

static int poll_transactions(struct watermark_context *context, int64_t target_time)
{
	if (open_transactions_poll(&context->open, context->db, &context->w->saved.transactions,
				   target_time, context->err) < 0)
		return -1;
	const struct db_activity *activity = &context->open.activity;
	move_bounds(&context->w->next.transactions, &context->open.bounds);
	if (activity->is_replica)
		context->open.oldest_start = activity->replayed;
	bool lookback_suffices = cursor_is_time(&context->w->cursor) || !activity->is_replica ||
				 activity->replayed != UNKNOWN_TIME;
	if (activity->not_visible_reason &&
	    !(context->request->lookback_is_given && lookback_suffices))
		return reject_transactions_not_visible(context, lookback_suffices);
	return 0;
}

/* The maximum cursor that is not above `ceiling`, which may be CURSOR_NONE for no limit. */
static int find_max(struct watermark_context *context, cursor_value ceiling, cursor_value *max)
{
	const struct cursor *cursor = &context->w->cursor;
	struct buf where = {0};
	struct db_result r;

	if (ceiling != CURSOR_NONE) {
		buf_add_text(&where, " WHERE ");
		cursor_add_comparison(cursor, &where, "<=", ceiling);
	}
	int rc = db_query(context->db, &r, context->err, "SELECT MAX(%s) FROM %s%s", cursor->sql,
			  context->request->from, buf_get_text(&where));
	buf_release(&where);
	if (rc < 0)
		return -1;
	*max = db_get_cell(&r, 0, 0) ? cursor_from_text(cursor, db_get_cell(&r, 0, 0))
				     : CURSOR_NONE;
	db_result_release(&r);
	return 0;
}

/* A replica may be any time behind the clock, but it has come as far as its newest row. */
static int compute_bound_from_newest_row(struct watermark_context *context)
{
	const struct cursor *cursor = &context->w->cursor;
	cursor_value newest;

	if (find_max(context, cursor_from_instant(cursor, context->now), &newest) < 0)
		return -1;
	if (newest == CURSOR_NONE)
		return 0;
	int64_t instant = (int64_t)newest;
	struct cursor exact = *cursor;
	if (cursor_has_unknown_timezone(cursor)) {
		/* Only differences matter here, but the unknown zone may repeat an hour. */
		exact.kind = TYPE_TIMESTAMP;
		instant -= HOUR;
	} else if (cursor->kind != TYPE_TIMESTAMP) {
		zone_to_utc(instant, &instant);
	}
	context->w->bound = cursor_from_instant(&exact, instant - context->request->lookback);
	return 0;
}

/* Whether any row is past the start. If none is, the position cannot move, so no poll is needed. */
static int query_has_new_rows(struct watermark_context *context)
{
	struct watermark *w = context->w;
	struct buf past = {0};
	struct db_result r;

	cursor_add_comparison(&w->cursor, &past, w->reads_start ? ">=" : ">", w->start);
	int rc = db_query(context->db, &r, context->err, "SELECT 1 FROM %s WHERE %s LIMIT 1",
			  context->request->from, buf_get_text(&past));
	buf_release(&past);
	if (rc < 0)
		return -1;
	rc = r.rows > 0;
	db_result_release(&r);
	return rc;
}

/* For a run that finds no row past the start. */
static int keep_saved_bounds(struct watermark_context *context)
{
	context->settled_until = context->now;
	move_bounds(&context->w->next.transactions, &context->w->saved.transactions);
	return 0;
}

static int compute_time_bound(struct watermark_context *context)
{
	int has_new_rows = context->db->driver->activity->is_listing_slow &&
					   context->request->saved &&
					   context->w->start != CURSOR_NONE
				   ? query_has_new_rows(context)
				   : 1;

	if (has_new_rows <= 0)
		return has_new_rows < 0 ? -1 : keep_saved_bounds(context);
	/* Transactions of the last minute cost too little re-reading to be worth a wait. */
	if (poll_transactions(context, context->now - MINUTE) < 0)
		return -1;
	if (context->open.oldest_start != UNKNOWN_TIME)
		context->w->bound =
			cursor_from_instant(&context->w->cursor, compute_final_time(context));
	else if (context->open.activity.is_replica)
		return compute_bound_from_newest_row(context);
	return 0;
}

/* `bound` is above the values that were visible at `read_time`. An integer that reads as about now
 * is a Unix time, whose latest values are still to be written. */
static void set_integer_bound(struct watermark_context *context, cursor_value bound,
			      int64_t read_time)
{
	context->w->bound = bound;
	context->settled_until = read_time;
	for (cursor_value per_second = 1; per_second <= MAX_UNITS_PER_SECOND; per_second *= 1000) {
		int64_t final_time = compute_final_time(context) / SECOND * SECOND;
		cursor_value finalized = final_time / SECOND * per_second;

		if (bound > finalized && bound < (context->now + DAY) / SECOND * per_second) {
			context->w->bound = finalized;
			context->settled_until = MIN(read_time, final_time);
			return;
		}
	}
}

/* A value seen at some time is final once every transaction that was open then has ended. One that
 * is not yet final is saved as a struct pending_value. */
static int compute_integer_bound(struct watermark_context *context)
{
	const struct watermark_request *request = context->request;
	struct watermark *w = context->w;
	const struct pending_value *pending = &w->saved.pending;
	const char *pending_text = pending->text;
	char text[CURSOR_TEXT_BUFFER_SIZE];
	cursor_value max;
	int64_t read_time;

	if ((context->db->driver->catalog->check_sequence_order &&
	     context->db->driver->catalog->check_sequence_order(context->db, request->column,
								context->err) < 0) ||
	    find_max(context, CURSOR_NONE, &max) < 0 ||
	    db_read_clock(context->db, &read_time, context->err) < 0)
		return -1;
	bool has_new_rows = max != CURSOR_NONE && (max > w->start || w->reads_start);
	if (!has_new_rows && request->saved)
		return keep_saved_bounds(context);
	if (poll_transactions(context, has_new_rows ? read_time : UNKNOWN_TIME) < 0)
		return -1;
	if (!has_new_rows)
		context->settled_until = context->now;
	int64_t ended = context->open.oldest_start;
	if (ended != UNKNOWN_TIME && request->lookback_is_given)
		ended -= request->lookback;
	if (ended >= read_time && max != CURSOR_NONE) {
		set_integer_bound(context, max + 1, read_time);
		return 0;
	}
	if (pending_text && ended >= pending->read_time) {
		set_integer_bound(context, cursor_from_text(&w->cursor, pending_text) + 1,
				  pending->read_time);
		pending_text = NULL;
	}
	if (pending_text)
		w->next.pending = (struct pending_value){xstrdup(pending_text), pending->read_time};
	else if (has_new_rows)
		w->next.pending = (struct pending_value){
			xstrdup(cursor_format_value(&w->cursor, text, max)), read_time};
	return 0;
}

/* A batch does not see the newest of all the rows, so query the server for it. */
static int query_newest_value(struct watermark_context *context)
{
	struct watermark *w = context->w;
	cursor_value newest = CURSOR_NONE;

	if (w->bound != CURSOR_NONE &&
	    find_max(context, w->bound - (cursor_is_time(&w->cursor) ? w->cursor.unit : 1),
		     &newest) < 0)
		return -1;
	if (newest > w->start)
		w->newest = newest;
	return 0;
}

static void build_filter(const struct watermark_context *context)
{
	struct watermark *w = context->w;
	const struct cursor *cursor = &w->cursor;

	if (w->start != CURSOR_NONE)
		cursor_add_comparison(cursor, &w->filter, w->reads_start ? ">=" : ">", w->start);
	if (context->request->finalized_only) {
		buf_add_text(&w->filter, w->filter.length ? " AND " : "");
		if (w->bound == CURSOR_NONE)
			buf_add_text(&w->filter, "1 = 0");
		else
			cursor_add_comparison(cursor, &w->filter, "<", w->bound);
	}
	if (w->filter.length && context->request->is_nullable) {
		buf_add_text(&w->filter, " OR ");
		cursor_add_null_test(cursor, &w->filter);
	}
	if (w->filter.length && cursor_is_time(cursor)) {
		buf_add_text(&w->filter, " OR ");
		cursor_add_predicate(cursor, &w->filter,
				     context->db->driver->dialect->never_set_sql);
	}
}

/* A run that finds no bound sends nothing, so the last run's time stands, unless the position has
 * been set by hand since. */
static void record_settled_time(const struct watermark_context *context)
{
	struct watermark *w = context->w;
	int64_t time = context->settled_until;

	if (cursor_is_time(&w->cursor) && w->bound != CURSOR_NONE)
		time = cursor_to_instant(&w->cursor, w->bound);
	else if (time == UNKNOWN_TIME && w->saved.has_settled_until && !w->reads_start)
		time = w->saved.settled_until;
	w->next.settled_until = MIN(MAX(time, 0), context->now);
	w->next.has_settled_until = true;
}

int watermark_compute(struct watermark *w, struct db *db, const struct watermark_request *request,
		      struct error *err)
{
	struct watermark_context context = {
		.w = w, .db = db, .request = request, .settled_until = UNKNOWN_TIME, .err = err};
	struct source_clock clock;

	w->start = w->bound = w->newest = CURSOR_NONE;
	w->position = position_new();
	watermark_state_parse(&w->saved, request->saved ? request->saved->source_members : NULL);
	if (!request->cursor_sql)
		return xmin_compute_watermark(w, db, request, err);
	if (cursor_init(&w->cursor, request->cursor_sql, request->column, request->has_zone, err) <
		    0 ||
	    source_clock_read(&clock, db, err) < 0)
		return -1;
	context.now = clock.now;
	w->cursor.indexed_sql = request->indexed_sql;
	w->saves_bound = request->is_redacted && cursor_is_time(&w->cursor);
	if (find_start(&context) < 0 || handle_clock_step(&context, &clock) < 0)
		return -1;
	int rc = 0;
	if (request->will_save)
		rc = cursor_is_time(&w->cursor) ? compute_time_bound(&context)
						: compute_integer_bound(&context);
	open_transactions_release(&context.open);
	if (rc < 0 || (request->reads_partial_range && query_newest_value(&context) < 0))
		return -1;
	if (request->will_save && cursor_has_unknown_timezone(&w->cursor))
		log_note(
			"%s: the cursor %s has no time zone, so up to a day of changes is %s; --timezone "
			"says which zone it is in",
			request->table->name ? request->table->name : "the query", w->cursor.sql,
			request->finalized_only ? "held back" : "read again on each run");
	if (request->finalized_only)
		record_settled_time(&context);
	build_filter(&context);
	return 0;
}

void watermark_add_start(const struct watermark *w, struct position *position)
{
	char text[CURSOR_TEXT_BUFFER_SIZE];

	if (w->start != CURSOR_NONE)
		position_set_value(position, cursor_format_value(&w->cursor, text, w->start));
	if (w->reads_start)
		position->rereads_value = true;
}

struct position *watermark_finish_position(struct watermark *w)
{
	char text[CURSOR_TEXT_BUFFER_SIZE];

	if (w->saves_bound && w->newest != CURSOR_NONE)
		w->newest = w->bound - w->cursor.unit;
	if (w->newest == CURSOR_NONE)
		watermark_add_start(w, w->position);
	else
		position_set_value(w->position, cursor_format_value(&w->cursor, text, w->newest));
	watermark_state_write(&w->next, w->position->source_members);
	return w->position;
}

void watermark_release(struct watermark *w)
{
	buf_release(&w->filter);
	watermark_state_release(&w->saved);
	watermark_state_release(&w->next);
	position_free(w->position);
}
