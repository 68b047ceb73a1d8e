#include "repair.h"

#include "base/memory.h"
#include "cli/log.h"
#include "comparison.h"
#include "pending_rows.h"
#include "stream/writer.h"

#include <inttypes.h>
#include <unistd.h>

#define BLOCK_SIZE (128 * KIB)

struct diff_repair {
	const struct bq_diff_options *options;
	struct reader *in;
	struct target_query *q;
	const struct comparison_plan *plan;
	struct comparison comparison;
	struct pending_filter pending;
	struct header header;
	struct writer out;
	uint64_t withheld_delete_count;
};

static int write_header(struct diff_repair *r, struct error *err)
{
	json_t *copy = header_to_marker(reader_get_header(r->in), STREAM_ROWS);
	int rc = header_from_marker(&r->header, copy, STREAM_ROWS, err);

	json_decref(copy);
	if (rc < 0)
		return -1;
	r->header.scope = r->plan->keys_only ? SCOPE_KEYS : SCOPE_CHANGES;
	r->header.soft_delete = xstrdup_or_null(r->options->soft_delete);
	schema_add(&r->header.schema, DELETED_COLUMN, (struct type){.kind = TYPE_BOOL});
	return writer_begin(&r->out, &r->header, STREAM_ROWS, err);
}

static int send_row(void *context, enum diff_kind kind, struct field line, struct error *err)
{
	struct diff_repair *r = context;

	if (pending_filter_reclassify(&r->pending, r->comparison.result.counts, kind, line))
		return 0;
	buf_add(&r->out.pending, line.text, line.length);
	buf_add_text(&r->out.pending, "\tfalse\n");
	return writer_count_lines(&r->out, 1, err);
}

/* With nothing to compare, nothing needs to be kept either. */
static int pass_rows(struct diff_repair *r, struct error *err)
{
	struct lines lines = {0};
	int rc;

	while ((rc = reader_read_lines(r->in, &lines, BLOCK_SIZE, err)) > 0) {
		const char *at = lines.text.data;

		for (size_t i = 0; !r->plan->keys_only && rc >= 0 && i < lines.count; i++) {
			const char *end = rawmemchr(at, '\n');

			rc = send_row(r, DIFF_MISSING, (struct field){at, (size_t)(end - at)}, err);
			at = end + 1;
		}
		if (rc < 0)
			break;
	}
	r->comparison.result.counts[DIFF_MISSING] = r->out.rows;
	buf_release(&lines.text);
	return rc;
}

static int send_delete(struct diff_repair *r, const struct diff_entry *entry, struct error *err)
{
	struct buf *rows = &r->out.pending, name = {0};
	size_t start = rows->length;
	int rc = key_spool_format_row(&r->comparison.keys, &r->plan->hasher, entry, rows, err);

	if (rc > 0) {
		buf_add_text(rows, "true\t");
		row_finish(rows, start);
		return writer_count_lines(&r->out, 1, err);
	}
	if (rc == 0) {
		buf_add_row_name(&name, r->plan->hasher.schema, rows->data + start,
				 rows->length - start - 1, 0);
		error_set(err, ERR_FAILED,
			  "the table's %s has a key that the source's type cannot hold",
			  buf_get_text(&name));
		error_add_hint(err,
			       "delete that row in BigQuery, or leave it out with --target-where");
		buf_release(&name);
	}
	return -1;
}

static int send_deletes(struct diff_repair *r, struct error *err)
{
	const struct diff_entry *entries;
	long count;

	while ((count = diff_result_pop_deleted(&r->comparison.result, &entries, err)) > 0)
		for (long i = 0; i < count; i++)
			if (send_delete(r, &entries[i], err) < 0)
				return -1;
	return (int)count;
}

static int check_deletes(struct diff_repair *r, struct error *err)
{
	const struct bq_diff_options *o = r->options;
	const struct diff_result *result = &r->comparison.result;
	uint64_t deletes = result->counts[DIFF_DELETED] - result->soft_deleted_rows;
	uint64_t rows = r->comparison.table.target_rows - result->soft_deleted_rows;

	if (delete_guard_check(&o->delete_guard, deletes, rows, err) == 0)
		return 0;
	if (!o->withhold_deletes)
		return error_add_hint(err, "--check shows samples of those rows");
	log_note("withholding the deletes: %s", err->message);
	error_clear(err);
	r->withheld_delete_count = deletes;
	r->comparison.result.counts[DIFF_DELETED] = 0;
	return 0;
}

static void log_unrepaired_rows(const struct diff_repair *r)
{
	const uint64_t *counts = r->comparison.result.counts;

	if (r->plan->keys_only && counts[DIFF_MISSING] + counts[DIFF_DUPLICATED])
		log_note("%" PRIu64 " keys are missing and %" PRIu64
			 " duplicated, which only a stream of every column can repair",
			 counts[DIFF_MISSING], counts[DIFF_DUPLICATED]);
	else if (!r->plan->keys_only && counts[DIFF_AMBIGUOUS])
		log_note("%" PRIu64
			 " rows of the source share their key with another, and the merge "
			 "keeps one for each key; --check shows samples",
			 counts[DIFF_AMBIGUOUS]);
}

static int send_differences(struct diff_repair *r, struct error *err)
{
	if (pending_filter_load(&r->pending, r->options, r->plan->hasher.schema,
				r->q->target->name.text, err) < 0 ||
	    comparison_run(&r->comparison, r->options, r->in, r->q, err) < 0 ||
	    check_deletes(r, err) < 0)
		return -1;
	log_unrepaired_rows(r);
	if (!r->plan->keys_only &&
	    source_spool_visit_differences(&r->comparison.source, &r->comparison.result, send_row,
					   r, err) < 0)
		return -1;
	return r->withheld_delete_count ? 0 : send_deletes(r, err);
}

static int write_trailer(struct diff_repair *r, struct error *err)
{
	static const char *const names[DIFF_KIND_COUNT] = {
		[DIFF_MISSING] = "missing", [DIFF_CHANGED] = "changed",
		[DIFF_DELETED] = "deleted", [DIFF_DUPLICATED] = DUPLICATED_COUNTER,
		[DIFF_PENDING] = "pending",
	};
	const struct trailer *read = reader_get_trailer(r->in);
	const uint64_t *counts = r->comparison.result.counts;
	/* Rows that are not delivered must not move a position. */
	bool withholds = r->plan->keys_only || r->options->state || r->withheld_delete_count;
	struct trailer trailer = {.counters = json_object(),
				  .position = withholds ? NULL : read->position,
				  .unknown_members = read->unknown_members};

	json_object_update(trailer.counters, read->counters);
	for (size_t i = 0; i < DIFF_KIND_COUNT; i++)
		if (names[i] && counts[i] && (i == DIFF_DELETED || !r->plan->keys_only))
			json_object_set_new(trailer.counters, names[i],
					    json_integer((json_int_t)counts[i]));
	if (read->rows)
		json_object_set_new(trailer.counters, "compared_rows",
				    json_integer((json_int_t)read->rows));
	if (r->withheld_delete_count)
		json_object_set_new(trailer.counters, "deletes_withheld",
				    json_integer((json_int_t)r->withheld_delete_count));
	if (r->q->bq->bytes_billed)
		json_object_set_new(trailer.counters, "compared_bytes_billed",
				    json_integer(r->q->bq->bytes_billed));
	int rc = writer_finish(&r->out, &trailer, err);
	json_decref(trailer.counters);
	return rc;
}

static bool target_may_have_rows(const struct diff_repair *r)
{
	return r->q->target->table.resource &&
	       (json_get_int(r->q->target->table.resource, "numRows", 1) > 0 ||
		r->q->target->table.has_streaming_buffer);
}

int repair_write_stream(const struct bq_diff_options *options, struct reader *in,
			struct target_query *q, struct error *err)
{
	struct diff_repair r = {
		.options = options, .in = in, .q = q, .plan = q->plan, .out.fd = STDOUT_FILENO};
	bool compares =
		!reader_get_header(in)->dry_run && (options->state || target_may_have_rows(&r));
	int rc = write_header(&r, err);

	if (rc == 0)
		rc = compares ? send_differences(&r, err) : pass_rows(&r, err);
	if (rc == 0)
		rc = write_trailer(&r, err);
	comparison_release(&r.comparison);
	writer_release(&r.out);
	header_release(&r.header);
	return rc;
}
