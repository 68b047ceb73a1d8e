/* PostgreSQL's xmin as a cursor. Every transaction below a snapshot's xmin has ended, so the next
 * run needs only the rows written by that one and later ones. The position is the 64-bit id
 * before it, and the tables that were read: a newly attached partition brings rows of any age. */
#include "base/memory.h"
#include "cli/log.h"
#include "db/xmin.h"
#include "extract/open_transactions.h"
#include "extract/watermark.h"

#include <inttypes.h>

/* Appends the ids of the tables that the last run did not read, separated by commas. */
static void add_new_table_ids(struct buf *text, const struct watermark *w)
{
	const struct watermark_state *saved = &w->saved;

	for (size_t i = 0, k = 0; saved->table_ids && i < w->next.table_count; i++) {
		int64_t id = w->next.table_ids[i];

		while (k < saved->table_count && saved->table_ids[k] < id)
			k++;
		if (k == saved->table_count || saved->table_ids[k] != id)
			buf_printf(text, "%s%" PRId64, text->length ? "," : "", id);
	}
}

static int find_start(struct watermark *w, const struct watermark_request *request,
		      struct error *err)
{
	const char *text = request->saved ? request->saved->value : request->since;

	if (!text)
		return 0;
	w->start = cursor_from_text(&w->cursor, text);
	if (w->start < 0 || w->start >= INT64_MAX) {
		error_set(err, ERR_USAGE,
			  "'%s' is not a transaction id, which --cursor xmin starts from", text);
		return error_add_hint(
			err,
			"SELECT txid_snapshot_xmin(txid_current_snapshot()) gives the present one");
	}
	w->reads_start = !request->saved || request->saved->rereads_value;
	return 0;
}

/* After a restore or a failover, the server may reuse transaction ids below the position. */
static int restart_on_new_timeline(struct watermark *w, struct db *db,
				   const struct watermark_request *request, struct error *err)
{
	if (db->driver->xmin->get_timeline(db, &w->next.timeline, err) < 0)
		return -1;
	const char *saved = w->saved.timeline, *current = w->next.timeline;
	if (!saved || !current || strcmp(saved, current) == 0)
		return 0;
	log_note("%s: the cluster and timeline changed from %s to %s, as after a restore or a "
		 "failover, so every row is read again",
		 request->table->name, saved, current);
	w->start = CURSOR_NONE;
	w->reads_start = false;
	return 0;
}

static int build_filter(struct watermark *w, struct db *db, int64_t xmax, struct error *err)
{
	int64_t first = (int64_t)w->start + !w->reads_start;
	struct buf new_table_ids = {0};

	if (first > xmax) {
		error_set(err, ERR_FAILED,
			  "the position is transaction %" PRId64
			  ", but this server has only reached %" PRId64,
			  first, xmax);
		return error_add_hint(
			err, "wait if it is a standby that lags; if the database was restored "
			     "or moved, start again with 'state-put --reset'");
	}
	add_new_table_ids(&new_table_ids, w);
	db->driver->xmin->add_filter(&w->filter, first, xmax, buf_get_text(&new_table_ids));
	buf_release(&new_table_ids);
	return 0;
}

static int log_long_transaction(struct db *db, struct error *err)
{
	struct open_transactions open = {0};
	int rc = open_transactions_poll(&open, db, &(struct transaction_bounds){0}, UNKNOWN_TIME,
					err);

	open_transactions_release(&open);
	return rc;
}

int xmin_compute_watermark(struct watermark *w, struct db *db,
			   const struct watermark_request *request, struct error *err)
{
	const struct db_xmin_ops *ops = db->driver->xmin;
	int64_t xmin, xmax;

	w->cursor = (struct cursor){.sql = "xmin", .kind = TYPE_INT64, .unit = 1};
	if (find_start(w, request, err) < 0 || restart_on_new_timeline(w, db, request, err) < 0 ||
	    log_long_transaction(db, err) < 0 ||
	    ops->list_table_ids(db, request->table, &w->next.table_ids, &w->next.table_count, err) <
		    0 ||
	    ops->get_snapshot_range(db, &xmin, &xmax, err) < 0)
		return -1;
	if (xmin > w->start)
		w->newest = xmin - 1;
	return w->start == CURSOR_NONE ? 0 : build_filter(w, db, xmax, err);
}
