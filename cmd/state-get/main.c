/* state-get: print where the last run stopped, or that there has been none. */
#include "base/io.h"
#include "base/memory.h"
#include "base/number.h"
#include "cli/cli.h"
#include "protocol/marker.h"
#include "store/state.h"
#include "stream/stage.h"

#include <unistd.h>

struct state_get_options {
	const char *url, *field;
	bool history;
};

/* Like json_get_member(), and a number picks from a list. */
static json_t *find_field(json_t *value, const char *path)
{
	for (;; path++) {
		size_t length = strcspn(path, ".");
		char *name = xstrndup(path, length);
		int64_t index;

		value = json_is_array(value) && parse_int64(name, length, &index)
				? json_array_get(value, (size_t)index)
				: json_object_get(value, name);
		free(name);
		if (!*(path += length))
			return value;
	}
}

static int print_field(json_t *state, const char *path, struct error *err)
{
	bool is_first_run = json_is_true(json_get_member(state, "first_run"));
	struct buf line = {0};

	json_object_set_new(state, "first_run", json_boolean(is_first_run));
	json_t *value = find_field(state, path + (*path == '.'));
	/* An empty line or "null" would pass for a value in a script. */
	if (!value || json_is_null(value)) {
		error_set(err, ERR_FAILED, "the state has no value for '%s'", path);
		return error_add_hint(err, is_first_run
						   ? "no position is saved; '--field first_run' "
						     "tests for that"
						   : "'state-get --history' shows all that it has");
	}
	if (json_is_string(value))
		buf_add_text(&line, json_string_value(value));
	else
		buf_add_json(&line, value);
	buf_add_char(&line, '\n');
	int rc = io_write(STDOUT_FILENO, line.data, line.length, "the output", err);
	buf_release(&line);
	return rc;
}

static int load_state(struct store *store, const struct state_get_options *options,
		      struct saved_state *state, struct error *err)
{
	bool starts_a_run = !options->field && !options->history && !isatty(STDOUT_FILENO);

	if (state_load(store, state, err) < 0)
		return error_wrap(err, "cannot read the state at '%s'", options->url);
	/* Better now than after hours of loading. */
	if (starts_a_run &&
	    store_check_writable(store, store_get_path(store), state->state, err) < 0) {
		error_add_hint(err, "just to look at the state, add --history or --field");
		return error_wrap(err, "this run could not save its state at '%s'", options->url);
	}
	return 0;
}

static json_t *format_state(const struct store *store, struct sync_state *state, bool with_history)
{
	struct sync_state first_run = {.is_first_run = true};
	char *location = state_get_location(store);

	state = state ?: &first_run;
	json_t *history = json_incref(state->history) ?: json_array();
	sync_state_drop_history(state);
	json_t *document = sync_state_to_json(state);
	if (with_history)
		json_object_set(document, "history", history);
	json_object_set_new(document, "url", json_make_lossy_string(location));
	json_decref(history);
	free(location);
	return document;
}

static int print_state(const struct state_get_options *options, struct error *err)
{
	struct store *store = state_open_store(options->url, err);
	struct saved_state saved = {0};
	int rc = store ? load_state(store, options, &saved, err) : -1;

	if (rc == 0) {
		json_t *document =
			format_state(store, saved.state, options->history || options->field);

		rc = options->field ? print_field(document, options->field, err)
				    : marker_write(STDOUT_FILENO, document, err);
		json_decref(document);
	}
	saved_state_release(&saved);
	store_free(store);
	return rc;
}

int main(int argc, char **argv)
{
	struct state_get_options options = {0};
	const struct cli_option table[] = {
		CLI_TEXT("field", "PATH", &options.field,
			 "print one value, such as position.value or saved"),
		CLI_FLAG("history", &options.history, "add the earlier positions"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "state-get",
		.synopsis = "[OPTION]... URL >STATE",
		.summary =
			"Print the position saved at a path, s3://BUCKET/KEY or gs://BUCKET/KEY.",
		.example = "state-get users.state | db-extract \"$DB\" --table users "
			   "--cursor updated_at --state -",
		.options = table,
		.operand = &options.url,
		.required_operand = "URL",
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : print_state(&options, &err);

	return options.field ? cli_exit(&tool, rc, &err) : stage_exit(&tool, rc, &err);
}
