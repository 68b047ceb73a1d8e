#include "extract/key_range.h"

#include "base/memory.h"
#include "db/dialect.h"
#include "db/scan.h"

#include <inttypes.h>

static void add_names(const struct key_order *order, struct buf *sql, const char *after_each,
		      const char *between)
{
	for (size_t i = 0; i < order->names.count; i++)
		buf_printf(sql, "%s%s%s", i ? between : "", order->names.items[i], after_each);
}

int key_order_open(struct key_order *order, struct db *db, const char *from,
		   const struct db_table *table, const struct list *key, struct error *err)
{
	struct buf sql = {0};

	*order = (struct key_order){.db = db, .from = from};
	for (size_t i = 0; i < key->count; i++) {
		const struct db_table_column *column = db_table_find_column(table, key->items[i]);
		char *name = db_qualify_name(db, NULL, key->items[i]);

		order->is_nullable |= !column || column->is_nullable;
		list_append(&order->names, name);
		free(name);
	}
	buf_add_text(&sql, "SELECT ");
	add_names(order, &sql, "", ", ");
	buf_printf(&sql, " FROM %s", from);
	int rc = db->driver->scan->describe(db, buf_get_text(&sql), &order->columns, err);
	buf_release(&sql);
	return rc;
}

static bool add_literal(const struct key_order *order, struct buf *sql, const struct list *bound,
			size_t index)
{
	return order->db->driver->dialect->add_key_literal(sql, &order->columns.items[index],
							   bound->items[index]);
}

/* `last` is the operator on the last column: ">" or "<=". */
static bool add_comparison(const struct key_order *order, struct buf *sql, const char *last,
			   const struct list *bound)
{
	size_t count = order->names.count;
	bool is_valid = bound->count == count;

	buf_add_char(sql, '(');
	if (order->db->driver->dialect->indexes_row_comparisons) {
		add_names(order, sql, "", ", ");
		buf_printf(sql, ") %s (", last);
		for (size_t i = 0; is_valid && i < count; i++) {
			buf_add_text(sql, i ? ", " : "");
			is_valid = add_literal(order, sql, bound, i);
		}
		buf_add_char(sql, ')');
		return is_valid;
	}
	/* a > 1 OR a = 1 AND (b > 2) */
	for (size_t i = 0; is_valid && i + 1 < count; i++) {
		buf_printf(sql, "%s %c ", order->names.items[i], *last);
		is_valid = add_literal(order, sql, bound, i);
		buf_printf(sql, " OR %s = ", order->names.items[i]);
		is_valid &= add_literal(order, sql, bound, i);
		buf_add_text(sql, " AND (");
	}
	buf_printf(sql, "%s %s ", order->names.items[count - 1], last);
	is_valid = is_valid && add_literal(order, sql, bound, count - 1);
	for (size_t i = 0; i < count; i++)
		buf_add_char(sql, ')');
	return is_valid;
}

int key_order_add_range(const struct key_order *order, struct buf *sql, const struct list *after,
			const struct list *up_to, struct error *err)
{
	struct buf range = {0};
	bool is_valid = !after->count || add_comparison(order, &range, ">", after);

	buf_add_text(&range, after->count && up_to->count ? " AND " : "");
	is_valid &= !up_to->count || add_comparison(order, &range, "<=", up_to);
	if (order->is_nullable && range.length) {
		buf_add_text(&range, after->count ? " AND " : " OR ");
		add_names(order, &range, after->count ? " IS NOT NULL" : " IS NULL",
			  after->count ? " AND " : " OR ");
	}
	db_add_condition(sql, buf_get_text(&range));
	buf_release(&range);
	if (is_valid)
		return 0;
	error_set(err, ERR_FAILED, "a range bound does not match the columns of the table's key");
	err->reason = REASON_NEEDS_RESYNC;
	return -1;
}

int key_order_find_bound(const struct key_order *order, const char *filter,
			 const struct list *after, int64_t rows, struct list *bound,
			 struct error *err)
{
	struct buf where = {0}, sql = {0};
	struct db_result r = {0};

	add_names(order, &where, " IS NOT NULL", " AND ");
	db_add_condition(&where, filter);
	for (size_t i = 0; i < order->names.count; i++) {
		buf_add_text(&sql, i ? ", " : "SELECT ");
		order->db->driver->dialect->add_key_token(&sql, &order->columns.items[i],
							  order->names.items[i]);
	}
	int rc = key_order_add_range(order, &where, after, &(struct list){0}, err);
	buf_printf(&sql, " FROM %s WHERE %s ORDER BY ", order->from, buf_get_text(&where));
	add_names(order, &sql, "", ", ");
	if (rc == 0)
		rc = db_query(order->db, &r, err, "%s LIMIT 2 OFFSET %" PRId64, buf_get_text(&sql),
			      rows - 1);
	for (size_t i = 0; r.rows == 2 && i < r.columns; i++)
		list_append(bound, db_get_cell(&r, 0, i) ? db_get_cell(&r, 0, i) : "");
	db_result_release(&r);
	buf_release(&where);
	buf_release(&sql);
	return rc;
}

void key_order_release(struct key_order *order)
{
	list_release(&order->names);
	db_columns_release(&order->columns);
}
