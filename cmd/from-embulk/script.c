#include "script.h"

/* A plugin's type may be written as {source: maven, name: mysql, ...}. */
static struct section pop_plugin(struct translation *t, struct section top, const char *name,
				 const char *types)
{
	struct section s = pop_section(t, top, name);

	if (json_get_member(s.members, "type.name"))
		json_object_set(s.members, "type", json_get_member(s.members, "type.name"));
	if (!json_object_size(s.members))
		add_error(t, top, name,
			  "the section is missing, or its options are not indented below it");
	else if (find_word_index(types, deferred_resolve_text(
						t->pool, json_get_text(s.members, "type"))) < 0)
		add_error(t, s, "type",
			  pool_printf(t->pool, "the value must be one of: %s", types));
	return s;
}

static void reject_filters(struct translation *t, struct section top)
{
	json_t *filters = pop_list(t, top, "filters"), *filter;
	size_t i;

	json_array_foreach(filters, i, filter) {
		const char *type = json_get_text(filter, "type");

		add_error(
			t, (struct section){.path = "filters"}, type ? type : "",
			"do this in in.select, or with db-extract's --exclude, --rename or --mask");
	}
}

static void translate_config(struct translation *t, json_t *config, json_t *diff)
{
	struct section top = make_section(t, config, "");

	t->in = pop_plugin(t, top, "in", "postgresql mysql jdbc");
	t->out = pop_plugin(t, top, "out", "bigquery");
	if (t->errors.count)
		return;
	if (json_get_member(diff, "in.last_record"))
		json_object_set(t->in.members, "last_record",
				json_get_member(diff, "in.last_record"));
	translate_connection(t);
	translate_output(t);
	translate_source(t);
	translate_other_output(t);
	reject_filters(t, top);
	if (pop_value(t, top, "exec"))
		add_comment(t, top, "exec", "the tools choose their own threads and buffers");
	/* Embulk ignores any other section, which is where people keep their anchors. */
	for (void *at = json_object_iter(top.members); at;
	     at = json_object_iter_next(top.members, at))
		add_comment(t, top, json_object_iter_key(at), "Embulk ignores it too");
}

static void add_heading(struct buf *script, struct translation *t)
{
	buf_add_text(script, "#!/bin/sh\n"
			     "# --timezone and --allow-lossy let a table that Embulk made keep its "
			     "TIMESTAMP and FLOAT columns.\n");
	for (size_t i = 0; i < t->comments.count; i++)
		buf_printf(script, "# %s\n", t->comments.items[i]);
	for (size_t i = 0; i < t->pool->resolved_variables.count; i++)
		buf_printf(script,
			   "# $%s shaped this script, which will not follow a change in it.\n",
			   t->pool->resolved_variables.items[i]);
	buf_add_text(script, "set -eu\n");
	buf_add_text(script, buf_get_text(&t->pool->definitions));
	buf_add_text(script, buf_get_text(&t->exports));
}

static void add_pipeline(struct buf *script, struct translation *t)
{
	const char *state =
		t->options->state ? deferred_quote_word(t->pool, t->options->state) : NULL;

	buf_add_char(script, '\n');
	if (state)
		buf_printf(script, "state-get %s |\n  ", state);
	buf_printf(script, "%s%s |\n  to-ndjson | gzip-chunk |\n  %s",
		   buf_get_text(&t->extract_environment), buf_get_text(&t->extract),
		   buf_get_text(&t->load));
	if (t->options->into)
		buf_printf(script, " |\n  %s", buf_get_text(&t->merge));
	if (state)
		buf_printf(script, " |\n  state-put %s", state);
	buf_add_char(script, '\n');
}

void script_write(struct buf *script, struct list *errors, json_t *config, json_t *diff,
		  const struct embulk_options *options, struct deferred_pool *pool)
{
	struct translation t = {.options = options, .pool = pool, .retained = json_array()};

	buf_add_text(&t.extract, "db-extract");
	buf_add_text(&t.load, "bq-load");
	buf_add_text(&t.merge, "bq-merge");
	translate_config(&t, config, diff);
	*errors = t.errors;
	if (!errors->count) {
		add_heading(script, &t);
		add_pipeline(script, &t);
	}
	list_release(&t.comments);
	buf_release(&t.exports);
	buf_release(&t.extract_environment);
	buf_release(&t.extract);
	buf_release(&t.load);
	buf_release(&t.merge);
	json_decref(t.retained);
}
