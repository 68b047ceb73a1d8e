/* state-put: save a receipt's position by compare-and-set, or move the position manually. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/log.h"
#include "protocol/cursor_value.h"
#include "protocol/receipt.h"
#include "store/state.h"
#include "stream/stage.h"

#include <unistd.h>

struct state_put_options {
	const char *url, *set;
	bool reset, dry_run;
};

static const char *describe_position(const struct sync_state *state)
{
	const struct position *position = sync_state_get_position(state);

	if (!position)
		return "a first run";
	return position->value ?: "the beginning";
}

static int save_state(struct store *store, const struct saved_state *saved,
		      const struct sync_state *next, const struct state_put_options *options,
		      struct error *err)
{
	const char *from = describe_position(saved->state), *to = describe_position(next);

	if (options->dry_run) {
		log_note("dry run: '%s' would move from %s to %s", options->url, from, to);
		return 0;
	}
	if (state_replace(store, saved, next, err) < 0)
		return -1;
	log_verbose("'%s' moved from %s to %s", options->url, from, to);
	return 0;
}

static int check_started_from(const struct sync_state *read, const struct sync_state *stored,
			      struct error *err)
{
	if (text_is_equal(read ? read->run : NULL, stored ? stored->run : NULL))
		return 0;
	if (!read) {
		if (!stored->position)
			return 0;
		error_set(err, ERR_CONFLICT,
			  "the state holds a position that this run did not read");
		return error_add_hint(err,
				      "start the pipeline with state-get and "
				      "'db-extract --state -', or run 'state-put --reset' first");
	}
	if (stored) {
		error_set(err, ERR_CONFLICT,
			  "run %s changed the state at %s, after this run had read it", stored->run,
			  stored->saved_at ?: "an unknown time");
		error_add_hint(err,
			       "nothing is lost: the next run goes on from the saved position");
	} else {
		error_set(err, ERR_CONFLICT, "the state that this run read is not there");
	}
	return error_add_hint(err, "if this recurs, give state-get and state-put the same URL, and "
				   "each sync its own");
}

/* Returns 1 if the write itself lost a race, with ERR_CONFLICT in `err`; else 0 or -1. */
static int save_position(struct store *store, struct saved_state *saved,
			 const struct receipt *receipt, const struct state_put_options *options,
			 struct error *err)
{
	if (state_load(store, saved, err) < 0)
		return -1;
	if (sync_state_has_run(saved->state, receipt->run)) {
		log_verbose("run %s has already been saved", receipt->run);
		return 0;
	}
	if (check_started_from(receipt->state, saved->state, err) < 0)
		return -1;
	struct sync_state *next =
		sync_state_advance(saved->state, receipt->run, &receipt->target, receipt->position);
	int rc = save_state(store, saved, next, options, err);
	sync_state_free(next);
	return rc < 0 && err->kind == ERR_CONFLICT ? 1 : rc;
}

static int save_receipt(const struct receipt *receipt, const struct state_put_options *options,
			struct error *err)
{
	struct store *store = state_open_store(options->url, err);
	struct saved_state saved = {0};

	if (!store)
		return -1;
	int rc = save_position(store, &saved, receipt, options, err);
	/* A second read tells which run won: perhaps this receipt's. */
	if (rc > 0) {
		error_clear(err);
		rc = save_position(store, &saved, receipt, options, err);
	}
	if (rc != 0)
		rc = error_wrap(err, "cannot save the state at '%s'", options->url);
	saved_state_release(&saved);
	store_free(store);
	return rc;
}

static int apply_receipt(const struct receipt *receipt, const struct state_put_options *options,
			 struct error *err)
{
	if (receipt->status == RECEIPT_DRY_RUN ||
	    json_is_true(json_get_member(receipt->details, "dry_run"))) {
		log_note("dry run: '%s' stays as it is", options->url);
		return 0;
	}
	if (receipt->status == RECEIPT_STAGED) {
		error_set(err, ERR_USAGE,
			  "the rows are only staged: the target does not have them");
		return error_add_hint(err, "put 'bq-merge' before this tool");
	}
	if (receipt->status != RECEIPT_COMMITTED || !receipt->run)
		return error_set(err, ERR_FAILED, "the receipt does not say that a run committed");
	if (!receipt->position) {
		log_verbose("the receipt has no position to save");
		return 0;
	}
	return save_receipt(receipt, options, err);
}

static int forward_receipt(const struct state_put_options *options, struct error *err)
{
	struct receipt *receipt = receipt_read(STDIN_FILENO, err);
	int rc = receipt ? apply_receipt(receipt, options, err) : -1;

	if (rc == 0)
		rc = receipt_write(STDOUT_FILENO, receipt, err);
	receipt_free(receipt);
	return rc;
}

static bool is_cursor_value(enum type_kind kind, const char *text)
{
	return cursor_value_parse(kind, text, strlen(text), NULL) != CURSOR_NONE;
}

/* Only db-extract knows the cursor's exact type; here `saved_value`, if any, tells a time from a
 * number. */
static bool has_cursor_type(const char *value, const char *saved_value)
{
	bool is_integer = is_cursor_value(TYPE_INT64, value);

	if (saved_value && is_cursor_value(TYPE_INT64, saved_value) != is_integer)
		return false;
	return is_integer || is_cursor_value(TYPE_DATETIME, value);
}

static struct position *move_position(const struct position *saved, const char *value,
				      struct error *err)
{
	if (!saved) {
		error_set(err, ERR_FAILED, "there is no position to move");
		error_add_hint(err, "'db-extract --since VALUE' says where a first run starts");
		return NULL;
	}
	if (!has_cursor_type(value, saved->value)) {
		error_set(err, ERR_USAGE, "'%s' is not a value of the cursor's type", value);
		error_add_hint(err, "write it as in --set '%s'",
			       saved->value ?: "2024-01-31 09:00:00");
		return NULL;
	}
	struct position *position = position_copy(saved);
	position_set_value(position, value);
	position->rereads_value = true;
	return position;
}

static int set_or_reset_position(struct store *store, const struct saved_state *saved,
				 const struct state_put_options *options, struct error *err)
{
	struct position *position = NULL;
	char run[RUN_ID_BUFFER_SIZE];

	if (options->set &&
	    !(position = move_position(sync_state_get_position(saved->state), options->set, err)))
		return -1;
	if (!saved->state) {
		error_set(err, ERR_FAILED, "there is no state to reset");
		return error_add_hint(
			err, "check the URL; if it is right, the next run is a first run already");
	}
	run_id_generate(run);
	struct sync_state *next = sync_state_advance(saved->state, run, NULL, position);
	int rc = save_state(store, saved, next, options, err);
	sync_state_drop_history(next);
	json_t *document = sync_state_to_json(next);
	if (rc == 0)
		rc = marker_write(STDOUT_FILENO, document, err);
	json_decref(document);
	sync_state_free(next);
	position_free(position);
	return rc;
}

static int edit_state(const struct state_put_options *options, struct error *err)
{
	if (options->set && options->reset)
		return error_set(err, ERR_USAGE, "--set and --reset exclude each other");

	struct store *store = state_open_store(options->url, err);
	struct saved_state state = {0};
	int rc = store ? 0 : -1;

	if (store && (state_load(store, &state, err) < 0 ||
		      set_or_reset_position(store, &state, options, err) < 0))
		rc = error_wrap(err, "cannot change the state at '%s'", options->url);
	saved_state_release(&state);
	store_free(store);
	return rc;
}

static int run_state_put(const struct cli_tool *tool, const struct state_put_options *options,
			 struct error *err)
{
	if (options->set || options->reset)
		return edit_state(options, err);
	return cli_require_piped_input(tool, err) < 0 ? -1 : forward_receipt(options, err);
}

int main(int argc, char **argv)
{
	struct state_put_options options = {0};
	const struct cli_option table[] = {
		CLI_TEXT("set", "VALUE", &options.set,
			 "read no receipt; the next run starts at this cursor value"),
		CLI_FLAG("reset", &options.reset, "read no receipt; the next run is a first run"),
		CLI_FLAG("dry-run", &options.dry_run, "say what would be saved; change nothing"),
		CLI_END,
	};
	const struct cli_tool tool = {
		.name = "state-put",
		.synopsis = "[OPTION]... URL <RECEIPT",
		.summary =
			"Save a receipt's position at a path, s3://BUCKET/KEY or gs://BUCKET/KEY.",
		.example = "... | bq-load my_dataset.users | bq-merge | state-put users.state",
		.options = table,
		.operand = &options.url,
		.required_operand = "URL",
	};
	struct error err = {0};
	int rc = cli_parse(&tool, argc, argv, &err) < 0 ? -1 : run_state_put(&tool, &options, &err);

	return stage_exit(&tool, rc, &err);
}
