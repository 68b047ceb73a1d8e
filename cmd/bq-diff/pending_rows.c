#include "pending_rows.h"

#include "store/state.h"

/* With --type, an integer cursor may have gained a fraction of zeros. */
static cursor_value parse_cursor(enum type_kind kind, const char *text)
{
	return cursor_value_parse(
		kind, text, strcspn(text, cursor_type_is_time(kind) ? "\t\n" : ".\t\n"), NULL);
}

static int apply_state(struct pending_filter *p, const struct bq_diff_options *options,
		       const struct schema *schema, const char *table_name,
		       const struct sync_state *state, struct error *err)
{
	const struct position *position = sync_state_get_position(state);

	/* A mistyped URL would otherwise hide every difference. */
	if (!position) {
		error_set(err, ERR_FAILED, "no sync has saved a position there");
		return error_add_hint(err, "give the URL that the sync gives to state-put");
	}
	const char *owner = state->target.name, *value = position->value;
	const char *cursor = options->cursor ?: position->cursor;
	int index = cursor ? schema_find(schema, cursor) : -1;
	if (owner && strcmp(owner, table_name) != 0) {
		error_set(err, ERR_USAGE, "the state belongs to '%s'", owner);
		return error_add_hint(err, "give the state of the sync that writes this table");
	}
	if (index < 0) {
		error_set(err, ERR_USAGE,
			  "the state's cursor%s%s is not a known column of the stream",
			  cursor ? " " : "", cursor ? cursor : "");
		return error_add_hint(
			err, "name the column that holds it with --cursor COL; if none does, "
			     "as with xmin, leave out --state");
	}
	*p = (struct pending_filter){
		.is_known = true,
		.includes_all_rows = !value,
		.includes_position = position->rereads_value,
		.index = (size_t)index,
		.kind = schema->columns[index].type.kind,
	};
	/* With --type, a string may hold either kind of cursor. */
	if (value && p->kind == TYPE_STRING && parse_cursor(TYPE_DATETIME, value) != CURSOR_NONE)
		p->kind = TYPE_DATETIME;
	if (!value || (p->position = parse_cursor(p->kind, value)) != CURSOR_NONE)
		return 0;
	return error_set(err, ERR_USAGE, "the state's position '%s' is not a value of column '%s'",
			 value, cursor);
}

int pending_filter_load(struct pending_filter *p, const struct bq_diff_options *options,
			const struct schema *schema, const char *table_name, struct error *err)
{
	if (!options->state)
		return 0;
	struct store *store = store_open(options->state, err);
	struct saved_state state = {0};
	int rc = store ? state_load(store, &state, err) : -1;

	if (rc == 0 && (rc = apply_state(p, options, schema, table_name, state.state, err)) < 0)
		error_wrap(err, "cannot use --state");
	saved_state_release(&state);
	store_free(store);
	return rc;
}

static bool is_past_position(const struct pending_filter *p, struct field line)
{
	const char *at = line.text;

	if (!p->is_known || p->includes_all_rows)
		return p->is_known;
	for (size_t i = 0; i < p->index; i++)
		at = (const char *)rawmemchr(at, '\t') + 1;
	cursor_value value = parse_cursor(p->kind, at);
	/* A sync reads the rows whose cursor is NULL every time. */
	if (value == CURSOR_NONE)
		return true;
	return p->includes_position ? value >= p->position : value > p->position;
}

bool pending_filter_reclassify(const struct pending_filter *p, uint64_t counts[DIFF_KIND_COUNT],
			       enum diff_kind kind, struct field line)
{
	if ((kind != DIFF_MISSING && kind != DIFF_CHANGED) || !is_past_position(p, line))
		return false;
	counts[kind]--;
	counts[DIFF_PENDING]++;
	return true;
}
