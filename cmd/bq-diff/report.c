#include "report.h"

#include "base/io.h"
#include "base/memory.h"
#include "comparison.h"
#include "pending_rows.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const headings[DIFF_KIND_COUNT] = {
	[DIFF_MISSING] = "missing",
	[DIFF_CHANGED] = "changed",
	[DIFF_DELETED] = "deleted",
	[DIFF_DUPLICATED] = "duplicated in the table",
	[DIFF_AMBIGUOUS] = "duplicated in the source",
	[DIFF_PENDING] = "pending",
};

struct diff_report {
	const struct bq_diff_options *options;
	struct reader *in;
	struct target_query *q;
	const struct comparison_plan *plan;
	struct comparison comparison;
	struct pending_filter pending;
	struct list samples[DIFF_KIND_COUNT]; /* lines */
	struct list *columns;		      /* that differ in each changed sample */
	struct buf text;
};

static bool needs_sample(const struct diff_report *r, enum diff_kind kind)
{
	return r->samples[kind].count < (size_t)r->options->samples;
}

static int sample_row(void *context, enum diff_kind kind, struct field line, struct error *err)
{
	struct diff_report *r = context;

	(void)err;
	if (!pending_filter_reclassify(&r->pending, r->comparison.result.counts, kind, line) &&
	    needs_sample(r, kind)) {
		char *copy = xstrndup(line.text, line.length);

		list_append(&r->samples[kind], copy);
		free(copy);
	}
	return 0;
}

static int sample_deleted(struct diff_report *r, struct error *err)
{
	const struct diff_entry *entries;
	struct buf line = {0};
	long count = 0;

	while (count >= 0 && needs_sample(r, DIFF_DELETED) &&
	       (count = diff_result_pop_deleted(&r->comparison.result, &entries, err)) > 0) {
		for (long i = 0; i < count && needs_sample(r, DIFF_DELETED); i++) {
			line.length = 0;
			if (key_spool_format_row(&r->comparison.keys, &r->plan->hasher, &entries[i],
						 &line, err) < 0) {
				count = -1;
				break;
			}
			line.length--;
			list_append(&r->samples[DIFF_DELETED], buf_get_text(&line));
		}
	}
	buf_release(&line);
	return count < 0 ? -1 : 0;
}

static void add_names(struct buf *text, const char *before, const struct list *names)
{
	for (size_t i = 0; i < names->count; i++)
		buf_printf(text, "%s%s", i ? ", " : before, names->items[i]);
}

static void add_kind(struct diff_report *r, enum diff_kind kind)
{
	const struct list *samples = &r->samples[kind];

	buf_printf(&r->text, "%s: %" PRIu64 "\n", headings[kind],
		   r->comparison.result.counts[kind]);
	for (size_t i = 0; i < samples->count; i++) {
		buf_add_text(&r->text, "  ");
		buf_add_row_name(&r->text, r->plan->hasher.schema, samples->items[i],
				 strlen(samples->items[i]), 0);
		if (kind == DIFF_CHANGED)
			add_names(&r->text, ": ", &r->columns[i]);
		buf_add_char(&r->text, '\n');
	}
}

static int reject_incomplete_comparison(const struct diff_report *r, struct error *err)
{
	struct buf names = {0};

	for (size_t i = 0; i < r->plan->uncompared.count; i++)
		buf_printf(&names, "%s%s", i ? "," : "", r->plan->uncompared.items[i]);
	error_set(err, ERR_FAILED, "no difference was found, but not every column was compared");
	error_add_hint(err, "if the other columns are sufficient, give --ignore '%s'",
		       buf_get_text(&names));
	buf_release(&names);
	return -1;
}

/* A row without a key is named by all of its compared values. */
static void use_compared_columns_as_key(struct diff_report *r)
{
	struct schema *schema = &reader_get_header(r->in)->schema;

	schema->key = xreallocarray(schema->key, r->plan->hasher.key_count, sizeof(*schema->key));
	for (schema->key_count = 0; schema->key_count < r->plan->hasher.key_count;
	     schema->key_count++)
		schema->key[schema->key_count] = r->plan->hasher.columns[schema->key_count].index;
}

static int print_report(struct diff_report *r, struct error *err)
{
	uint64_t differences = 0;

	if (r->plan->keyless)
		use_compared_columns_as_key(r);
	buf_printf(&r->text, "rows in the source: %" PRIu64 "\nrows in the table: %" PRIu64 "\n",
		   r->comparison.source.row_count, r->comparison.table.target_rows);
	for (enum diff_kind kind = DIFF_MISSING; kind < DIFF_KIND_COUNT; kind++) {
		add_kind(r, kind);
		differences += kind == DIFF_PENDING ? 0 : r->comparison.result.counts[kind];
	}
	add_names(&r->text, "not in the table: ", &r->plan->new_columns);
	buf_add_text(&r->text, r->plan->new_columns.count ? "\n" : "");
	add_names(&r->text, "not compared: ", &r->plan->uncompared);
	buf_add_text(&r->text, r->plan->uncompared.count ? "\n" : "");
	if (io_write(STDOUT_FILENO, r->text.data, r->text.length, "the output", err) < 0)
		return -1;
	if (differences == 0 && r->plan->new_columns.count)
		return error_set(err, ERR_DIFFERENT, "'%s' lacks the source's column '%s'",
				 r->q->target->name.text, r->plan->new_columns.items[0]);
	if (differences == 0)
		return r->plan->has_uncompared_columns ? reject_incomplete_comparison(r, err) : 0;
	if (!r->q->target->table.resource)
		return error_set(err, ERR_DIFFERENT, "'%s' does not exist, so it lacks every row",
				 r->q->target->name.text);
	return error_set(err, ERR_DIFFERENT, "'%s' differs from the source in %" PRIu64 " %s",
			 r->q->target->name.text, differences, differences == 1 ? "row" : "rows");
}

static int run_report(struct diff_report *r, struct error *err)
{
	const struct list *changed = &r->samples[DIFF_CHANGED];

	if (pending_filter_load(&r->pending, r->options, r->plan->hasher.schema,
				r->q->target->name.text, err) < 0 ||
	    comparison_run(&r->comparison, r->options, r->in, r->q, err) < 0 ||
	    source_spool_visit_differences(&r->comparison.source, &r->comparison.result, sample_row,
					   r, err) < 0 ||
	    sample_deleted(r, err) < 0 ||
	    (changed->count && target_find_changed_columns(r->q, changed, r->columns, err) < 0))
		return -1;
	return print_report(r, err);
}

int report_print_differences(const struct bq_diff_options *options, struct reader *in,
			     struct target_query *q, struct error *err)
{
	size_t samples = (size_t)options->samples;
	struct diff_report r = {.options = options,
				.in = in,
				.q = q,
				.plan = q->plan,
				.columns = xcalloc(samples + 1, sizeof(*r.columns))};
	int rc = run_report(&r, err);

	for (size_t i = 0; i < DIFF_KIND_COUNT; i++)
		list_release(&r.samples[i]);
	for (size_t i = 0; i < samples; i++)
		list_release(&r.columns[i]);
	comparison_release(&r.comparison);
	free(r.columns);
	buf_release(&r.text);
	return rc;
}
