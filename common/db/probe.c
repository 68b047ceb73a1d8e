/* The statements of a listing that open tables, and so may fail for one table alone. */
#include "base/digest.h"
#include "base/memory.h"
#include "db/listing.h"

#include <inttypes.h>

#define TABLES_PER_BATCH 50
#define DEFAULT_ROW_BYTES 100 /* for a table that has not been analysed */
#define VERSION_LENGTH 32
/* After one lock timeout, so that a migration that locks every table delays the listing once. */
#define REPEATED_LOCK_TIMEOUT (50 * MILLISECOND)

enum { PROBE_INDEX, PROBE_ROW_COUNT, PROBE_HASH_SUM, PROBE_BYTES };

struct prober {
	struct db *db;
	int64_t large_row_count;
	struct error failure; /* of the last statement */
	struct error *err;
};

/* Follows statements that returned `rc`. Returns 1 if they succeeded, 0 if they failed with
 * `p->failure` and the connection is usable, or else -1. */
static int finish_attempt(struct prober *p, int rc)
{
	const struct db_listing_ops *ops = p->db->driver->listing;

	if ((rc < 0 && p->failure.kind == ERR_INTERRUPTED) || ops->roll_back(p->db, p->err) < 0) {
		if (rc < 0)
			*p->err = p->failure;
		return -1;
	}
	if (rc < 0 && p->failure.kind == ERR_RETRY &&
	    ops->set_savepoint(p->db, REPEATED_LOCK_TIMEOUT, p->err) < 0)
		return -1;
	return rc >= 0;
}

static void record_failure(const struct prober *p, struct db_listed_table *listed)
{
	listed->error = xasprintf("cannot read %s: %s", listed->table.name, p->failure.message);
}

static void add_probe(const struct prober *p, struct buf *sql, size_t index,
		      const struct db_listed_table *listed)
{
	const struct db_listing_ops *ops = p->db->driver->listing;

	buf_printf(sql, "%sSELECT %zu, COUNT(*), SUM(h), ", index ? " UNION ALL " : "", index);
	if (ops->size_function && listed->id && !listed->table.estimated_rows)
		buf_printf(sql, "%s(%s)", ops->size_function, listed->id);
	else
		buf_add_text(sql, "0");
	buf_add_text(sql, " FROM (SELECT ");
	if (listed->probe == DB_PROBE_VERSION)
		ops->add_row_hash(p->db, sql, &listed->table);
	else
		buf_add_text(sql, "0");
	buf_printf(sql, " AS h FROM %s%s AS t LIMIT %" PRId64 ") AS q",
		   listed->table.has_children ? "ONLY " : "", listed->table.sql,
		   listed->probe == DB_PROBE_ACCESS ? 0 : p->large_row_count);
}

static char *compute_version(const struct db_table *table, const char *hash_sum)
{
	char digest[SHA256_HEX_BUFFER_SIZE];
	struct buf text = {0};

	buf_printf(&text, "%" PRId64 " %s", table->estimated_rows, hash_sum ?: "");
	for (size_t i = 0; i < table->count; i++) {
		const struct db_table_column *column = &table->columns[i];

		buf_printf(&text, "%c%s%c%s%c%s", 0, column->name, 0, column->type_name, 0,
			   column->comment ?: "");
	}
	compute_sha256_hex(digest, text.data, text.length);
	buf_release(&text);
	return xstrndup(digest, VERSION_LENGTH);
}

static void apply_probe(const struct prober *p, struct db_listed_table *listed,
			const struct db_result *r, size_t row)
{
	const char *hash_sum = db_get_cell(r, row, PROBE_HASH_SUM);
	int64_t row_count = db_get_cell_int(r, row, PROBE_ROW_COUNT);
	int64_t byte_count = MAX(listed->byte_count, db_get_cell_int(r, row, PROBE_BYTES));
	int64_t estimate = listed->table.estimated_rows ?: byte_count / DEFAULT_ROW_BYTES;

	if (listed->probe == DB_PROBE_ACCESS)
		return;
	listed->is_large = row_count >= p->large_row_count;
	listed->table.estimated_rows = listed->is_large ? MAX(estimate, row_count) : row_count;
	/* A MySQL server that was built without TLS gives NULL for every hash. */
	if (listed->probe == DB_PROBE_VERSION && !listed->is_large && (hash_sum || row_count == 0))
		listed->version = compute_version(&listed->table, hash_sum);
}

/* Returns as finish_attempt() does. */
static int run_statement(struct prober *p, struct db_listed_table **batch, size_t count)
{
	struct db_result r = {0};
	struct buf sql = {0};

	for (size_t i = 0; i < count; i++)
		add_probe(p, &sql, i, batch[i]);
	int rc = db_query(p->db, &r, &p->failure, "%s", buf_get_text(&sql));
	for (size_t row = 0; row < r.rows; row++) {
		size_t index = (size_t)db_get_cell_int(&r, row, PROBE_INDEX);

		if (index < count)
			apply_probe(p, batch[index], &r, row);
	}
	db_result_release(&r);
	buf_release(&sql);
	return finish_attempt(p, rc);
}

static int probe_table(struct prober *p, struct db_listed_table *listed)
{
	int rc = run_statement(p, &listed, 1);

	/* A user who has been granted only some columns can read the table, but not hash it. */
	if (rc == 0 && listed->probe == DB_PROBE_VERSION && p->failure.kind != ERR_RETRY) {
		listed->probe = DB_PROBE_COUNT;
		rc = run_statement(p, &listed, 1);
	}
	if (rc == 0)
		record_failure(p, listed);
	return rc < 0 ? -1 : 0;
}

static int probe_batch(struct prober *p, struct db_listed_table **batch, size_t count)
{
	int rc = count > 1 ? run_statement(p, batch, count) : 0;

	for (size_t i = 0; rc == 0 && i < count; i++)
		rc = probe_table(p, batch[i]);
	return rc < 0 ? -1 : 0;
}

static int verify_keys(struct prober *p, struct db_listed_table *listed)
{
	const struct db_listing_ops *ops = p->db->driver->listing;

	if (!ops->verify_keys || ops->verify_keys(p->db, listed, &p->failure) == 0)
		return 0;
	record_failure(p, listed);
	return finish_attempt(p, -1);
}

int db_listing_probe(struct db_listing *listing, struct db *db, int64_t large_row_count,
		     struct error *err)
{
	struct prober p = {.db = db, .large_row_count = large_row_count, .err = err};
	struct db_listed_table *batch[TABLES_PER_BATCH];
	size_t count = 0;

	if (db->driver->listing->set_savepoint(db, db->options.lock_timeout, err) < 0)
		return -1;
	for (size_t i = 0; i < listing->count; i++) {
		struct db_listed_table *listed = &listing->tables[i];

		listed->is_large = listed->table.estimated_rows >= large_row_count;
		if (listed->probe != DB_PROBE_NONE && !listed->error && verify_keys(&p, listed) < 0)
			return -1;
		if (listed->probe == DB_PROBE_NONE || listed->error)
			continue;
		batch[count++] = listed;
		if (count < TABLES_PER_BATCH)
			continue;
		if (probe_batch(&p, batch, count) < 0)
			return -1;
		count = 0;
	}
	return probe_batch(&p, batch, count);
}

int db_listing_add_table(struct db_listing *listing, struct db *db, const char *typed,
			 struct error *err)
{
	struct prober p = {.db = db, .err = err};

	if (db->driver->listing->set_savepoint(db, db->options.lock_timeout, err) < 0)
		return -1;
	listing->tables =
		xreallocarray(listing->tables, listing->count + 1, sizeof(*listing->tables));
	struct db_listed_table *listed = &listing->tables[listing->count++];
	*listed = (struct db_listed_table){0};
	int rc = finish_attempt(&p, db_find_table(db, typed, &listed->table, &p.failure));
	if (rc == 0) {
		db_table_release(&listed->table);
		listed->table.name = xstrdup(typed);
		record_failure(&p, listed);
	}
	return rc < 0 ? -1 : 0;
}
