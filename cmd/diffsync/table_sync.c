#include "table_sync.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "base/text.h"
#include "compose.h"
#include "console.h"
#include "protocol/receipt.h"
#include "reconcile_schedule.h"
#include "store/state.h"
#include "strategy.h"

#include <inttypes.h>

#define EXIT_CONFLICT 4
#define EXIT_DIFFERENT 5

struct table_run {
	struct table_task *task;
	const struct option_registry *registry;
	const struct sync_settings *settings;
	int64_t started, data_time;
	bool is_verified;
	/* Of the last pipeline. */
	enum pipeline_kind kind;
	json_t *error_entry;
	struct receipt *receipt;
};

static void add_remedy(struct buf *text, const struct table_task *task,
		       const struct sync_settings *settings, const char *purpose,
		       const char *options)
{
	struct buf glob = {0};

	for (const char *c = task->status.qualified_name ?: ""; *c; c++)
		buf_printf(&glob, "%s%c",
			   strchr("*?[\\-", *c) && (*c != '-' || !glob.length) ? "\\" : "", *c);
	buf_printf(text, "%s%s: diffsync%s", text->length ? "\n" : "", purpose,
		   settings->has_url_argument ? " \"$DB\"" : "");
	for (size_t i = 0; i < settings->arguments.count; i++) {
		buf_add_char(text, ' ');
		buf_add_shell_word(text, settings->arguments.items[i]);
	}
	buf_add_char(text, ' ');
	buf_add_shell_word(text, buf_get_text(&glob));
	buf_printf(text, " %s", options);
	buf_release(&glob);
}

/* A stage's hints speak of a pipeline, which this user has not typed. */
static void add_reason_hint(struct buf *hint, const struct table_task *task,
			    const struct sync_settings *settings, const char *reason)
{
	if (text_is_equal(reason, REASON_NEEDS_RESYNC)) {
		add_remedy(hint, task, settings, "to rebuild the table from the source",
			   "--resync");
	} else if (text_is_equal(reason, REASON_NOT_OWNER)) {
		hint->length = 0;
		buf_add_text(
			hint,
			"give each database its own --target-prefix, or each shard its own --source-id");
		add_remedy(hint, task, settings, "to let this source overwrite the table",
			   "--adopt");
	} else if (text_is_equal(reason, REASON_MAX_DELETE)) {
		hint->length = 0;
		add_remedy(hint, task, settings, "to confirm the deletes",
			   settings->is_lake ? "--options '--max-delete 100%'"
					     : "--repair --options '--max-delete 100%'");
	}
}

void table_sync_fail(struct table_task *task, const struct sync_settings *settings,
		     struct error *err)
{
	struct buf hint = {0};

	buf_add_text(&hint, err->hint);
	add_reason_hint(&hint, task, settings, err->reason);
	snprintf(err->hint, sizeof(err->hint), "%s", buf_get_text(&hint));
	buf_release(&hint);
	if (err->kind != ERR_INTERRUPTED)
		console_report_error(task, err);
	task->result = RESULT_FAILED;
	table_status_set_text(&task->status.error, err->message);
}

static void handle_entry(void *context, json_t *entry)
{
	struct table_run *run = context;

	if (json_has_text(entry, "level", "usage")) {
		if (!run->settings->dry_run)
			run->task->totals.bytes_billed += json_get_int(entry, "bytes_billed", 0);
	} else if (json_has_text(entry, "level", "error") && !run->error_entry) {
		run->error_entry = json_incref(entry);
	} else if (run->kind != PIPELINE_VALIDATE_OPTIONS) {
		console_report_entry(run->task, entry);
	}
}

/* The time up to which the target has every write. A settled stream holds back the latest ones. */
static int64_t get_data_time(const struct receipt *receipt)
{
	int64_t settled_until;

	if (receipt->position &&
	    parse_instant(json_get_text(receipt->position->source_members, "settled_until"),
			  &settled_until))
		return MIN(settled_until, receipt->snapshot);
	return receipt->snapshot;
}

static int64_t get_counter(const struct table_run *run, const char *name)
{
	return run->receipt ? json_get_int(run->receipt->counters, name, 0) : 0;
}

static void read_receipt(struct table_run *run, const struct buf *output)
{
	struct task_totals *totals = &run->task->totals;
	json_t *document = json_loadb(output->data, output->length, 0, NULL);

	if (!marker_is(document, DOCUMENT_RECEIPT)) {
		json_decref(document);
		return;
	}
	struct receipt *receipt = run->receipt = receipt_from_json(document);
	json_decref(document);
	totals->row_count += MAX(receipt->row_count, 0);
	totals->byte_count += json_get_int(receipt->details, "bytes", 0);
	totals->seconds += json_number_value(json_get_member(receipt->details, "seconds"));
	if (run->settings->dry_run)
		totals->bytes_billed += json_get_int(receipt->details, "bytes_estimated", 0) +
					get_counter(run, "compared_bytes_billed");
	if (!receipt->has_more && run->kind != PIPELINE_FIRST_LOAD &&
	    run->kind != PIPELINE_RECONCILE)
		run->data_time = get_data_time(receipt);
}

static const char *describe_phase(enum pipeline_kind kind)
{
	if (kind == PIPELINE_FIRST_LOAD)
		return "first load";
	if (kind == PIPELINE_CHANGES)
		return "syncing";
	return kind >= PIPELINE_REPAIR ? "comparing" : "replacing";
}

static void clear_outcome(struct table_run *run)
{
	json_decref(run->error_entry);
	receipt_free(run->receipt);
	run->error_entry = NULL;
	run->receipt = NULL;
}

static enum table_result classify_exit_status(int status)
{
	if (status == EXIT_CONFLICT)
		return RESULT_CONFLICT;
	if (status == EXIT_DIFFERENT)
		return RESULT_DIFFERS;
	return status == 0 ? RESULT_OK : RESULT_FAILED;
}

/* Leaves a stage's error in `run`, and its own in `err`. */
static enum table_result run_pipeline(struct table_run *run, enum pipeline_kind kind,
				      struct error *err)
{
	struct pipeline pipeline = {0};
	struct buf output = {0};
	int status = 0;

	clear_outcome(run);
	run->kind = kind;
	compose_pipeline(&pipeline, kind, run->task, run->registry);
	console_set_phase(run->task, describe_phase(kind));
	if (run->settings->print) {
		pipeline_format(&pipeline, &output);
		buf_add_char(&output, '\n');
	} else if ((status = pipeline_run(&pipeline, &output, handle_entry, run, err)) == 0) {
		read_receipt(run, &output);
	} else if (status > 0) {
		error_set(err, ERR_FAILED, "the pipeline exited with status %d", status);
	}
	if ((status == 0 || status == EXIT_DIFFERENT) && kind != PIPELINE_VALIDATE_OPTIONS)
		buf_add(&run->task->output, output.data, output.length);
	pipeline_release(&pipeline);
	buf_release(&output);
	return classify_exit_status(status);
}

static enum table_result reject_deletes(struct table_run *run, struct error *err)
{
	int64_t count = get_counter(run, "deletes_withheld");

	if (count)
		error_set(err, ERR_FAILED,
			  "deleting %" PRId64
			  " rows is more than --max-delete allows, so only inserts and updates "
			  "are applied",
			  count);
	else
		error_set(err, ERR_FAILED, "%s", run->task->status.error ?: "deletes are withheld");
	err->reason = REASON_MAX_DELETE;
	return RESULT_FAILED;
}

/* A row that came after the inspection may go again, which brings the version back. */
static bool has_read_inspected_rows(const struct table_run *run)
{
	int64_t row_count = get_counter(run, "compared_rows");

	if (run->kind < PIPELINE_REPAIR && run->receipt)
		row_count = run->receipt->row_count;
	return row_count == run->task->source->row_count;
}

/* A pipeline that makes the target equal to the whole source, unless the delete guard trips. */
static enum table_result run_full_pipeline(struct table_run *run, enum pipeline_kind kind,
					   struct error *err)
{
	struct table_status *status = &run->task->status;
	enum table_result result = run_pipeline(run, kind, err);
	bool has_tripped = get_counter(run, "deletes_withheld") > 0 ||
			   json_has_text(run->error_entry, "reason", REASON_MAX_DELETE);

	if (result == RESULT_OK || has_tripped) {
		status->has_withheld_deletes = has_tripped;
		table_status_set_text(
			&status->synced_version,
			has_tripped || has_read_inspected_rows(run) ? run->task->version : NULL);
		table_status_set_text(&status->reconciled_shape, run->task->shape);
	}
	run->is_verified = result == RESULT_OK && !has_tripped;
	return result == RESULT_OK && has_tripped ? reject_deletes(run, err) : result;
}

static enum table_result replace_table(struct table_run *run, struct error *err)
{
	const struct table_task *task = run->task;
	bool can_compare = !run->settings->is_lake && task->status.key &&
			   (!option_set_find(&task->options, "where") ||
			    option_set_find(&task->options, "target-where"));

	if (!task->status.has_withheld_deletes || !can_compare ||
	    run->settings->action == ACTION_REPAIR) {
		enum table_result result = run_full_pipeline(run, PIPELINE_REPLACE, err);

		if (!can_compare || !json_has_text(run->error_entry, "reason", REASON_MAX_DELETE))
			return result;
	}
	/* So that inserts and updates still arrive. */
	return run_full_pipeline(run, PIPELINE_REPAIR, err);
}

int read_saved_position(const char *url, struct position **copy, struct error *err)
{
	struct store *store = state_open_store(url, err);
	struct saved_state saved = {0};
	int rc = store ? state_load(store, &saved, err) : -1;
	const struct position *position = sync_state_get_position(saved.state);

	if (copy)
		*copy = position_copy(position);
	rc = rc < 0 ? error_wrap(err, "cannot read the state at '%s'", url) : position != NULL;
	saved_state_release(&saved);
	store_free(store);
	return rc;
}

static enum table_result load_in_batches(struct table_run *run, struct error *err)
{
	const struct table_task *task = run->task;
	struct position *position;

	if (run->settings->is_lake || task->source->row_count <= task->max_rows)
		return RESULT_OK;
	char *url = compose_position_url(run->settings, task->target, task->status.strategy);
	int found = read_saved_position(url, &position, err);
	bool has_more = position && position->has_more;
	position_free(position);
	free(url);
	enum table_result result = found < 0 && !run->settings->print ? RESULT_FAILED : RESULT_OK;
	for (has_more |= found <= 0; result == RESULT_OK && has_more;) {
		if (run->settings->print)
			buf_add_text(
				&run->task->output,
				"# the first load: repeat this while its receipt says \"more\":true\n");
		result = run_pipeline(run, PIPELINE_FIRST_LOAD, err);
		has_more = run->receipt && run->receipt->has_more && !run->settings->dry_run;
	}
	return result;
}

/* Differences prove nothing about the cursor if the columns or the options have changed. */
static void check_cursor_misses(struct table_run *run, bool is_same_shape)
{
	int64_t missed_count = get_counter(run, "missing") + get_counter(run, "changed");

	if (missed_count && is_same_shape && compose_can_find_pending_rows(run->task) &&
	    strategy_abandon_cursor(run->task))
		console_report_note(run->task,
				    "the cursor missed writes to %" PRId64
				    " rows, so the strategy changes from cursor to %s",
				    missed_count, strategy_get_name(run->task->status.strategy));
}

static enum table_result reconcile_if_due(struct table_run *run, struct error *err)
{
	struct table_task *task = run->task;
	struct table_status *status = &task->status;
	bool is_same_shape = text_is_equal(status->reconciled_shape, task->shape);
	bool is_forced =
		task->needs_reconciliation || (status->has_withheld_deletes && !is_same_shape);
	struct error finish_error = {0};

	if (run->settings->is_lake || task->reconcile_interval == RECONCILE_NEVER)
		return RESULT_OK;
	int is_due = reconcile_claim(run->settings, task->target, task->reconcile_interval,
				     is_forced, err);
	if (is_due < 0 && !run->settings->print)
		return RESULT_FAILED;
	if (!status->reconciled_shape)
		status->reconciled_shape = xstrdup(task->shape);
	if (is_due <= 0)
		return status->has_withheld_deletes ? reject_deletes(run, err) : RESULT_OK;
	enum table_result result = run_full_pipeline(run, PIPELINE_RECONCILE, err);
	if (reconcile_finish(run->settings, task->target, run->receipt ? run->started : 0,
			     &finish_error) < 0 &&
	    result == RESULT_OK) {
		*err = finish_error;
		return RESULT_FAILED;
	}
	check_cursor_misses(run, is_same_shape);
	return result;
}

static bool is_unchanged(const struct table_task *task)
{
	return task->version[0] && !strategy_uses_cursor(task->status.strategy) &&
	       text_is_equal(task->status.synced_version, task->version);
}

bool table_sync_is_idle(const struct table_task *task, const struct sync_settings *settings)
{
	if (settings->action != ACTION_SYNC || settings->adopt || !is_unchanged(task))
		return false;
	/* Someone may have changed the target. */
	return task->status.has_withheld_deletes ||
	       !reconcile_is_due(task->status.last_verification, task->reconcile_interval);
}

static enum table_result sync_table(struct table_run *run, struct error *err)
{
	const struct table_status *status = &run->task->status;

	if (table_sync_is_idle(run->task, run->settings)) {
		run->data_time = run->task->source->data_time;
		return status->has_withheld_deletes ? reject_deletes(run, err) : RESULT_OK;
	}
	if (status->strategy == STRATEGY_REPLACE)
		return replace_table(run, err);
	enum table_result result = load_in_batches(run, err);
	if (result != RESULT_OK)
		return result;
	if (status->strategy == STRATEGY_DIFF)
		return run_full_pipeline(run, PIPELINE_REPAIR, err);
	result = run_pipeline(run, PIPELINE_CHANGES, err);
	return result == RESULT_OK ? reconcile_if_due(run, err) : result;
}

/* A repair without the sync's masks or filter would upload what they hide. */
static enum table_result validate_repair_options(struct table_run *run, struct error *err)
{
	static const char hint[] =
		"to repair, give the --state, --tables and --options that the sync has";
	char *url =
		compose_position_url(run->settings, run->task->target, run->task->status.strategy);
	int found = read_saved_position(url, NULL, err);

	if (found == 0) {
		error_set(err, ERR_FAILED, "no sync has saved '%s'", url);
		error_add_hint(err, "%s, or sync first", hint);
	}
	free(url);
	if (found <= 0)
		return RESULT_FAILED;
	enum table_result result = run_pipeline(run, PIPELINE_VALIDATE_OPTIONS, err);
	if (run->error_entry)
		json_object_set_new(run->error_entry, "hint", json_string(hint));
	return result;
}

static enum table_result repair_table(struct table_run *run, struct error *err)
{
	enum strategy strategy = run->task->status.strategy;

	if (strategy == STRATEGY_REPLACE)
		return replace_table(run, err);
	if (strategy_uses_cursor(strategy) && !run->settings->print &&
	    validate_repair_options(run, err) != RESULT_OK)
		return RESULT_FAILED;
	return run_full_pipeline(run, PIPELINE_REPAIR, err);
}

static int reset_position(struct table_run *run, enum strategy strategy, struct error *err)
{
	char *url = compose_position_url(run->settings, run->task->target, strategy);
	struct pipeline pipeline = {0};
	struct buf output = {0};
	int rc = read_saved_position(url, NULL, err);

	pipeline_add_stage(&pipeline, "state-put");
	pipeline_add_operand(&pipeline, url);
	pipeline_add_option(&pipeline, "reset", NULL);
	if (rc > 0 && run->settings->print) {
		pipeline_format(&pipeline, &run->task->output);
		buf_add_char(&run->task->output, '\n');
	} else if (rc > 0 && !run->settings->dry_run &&
		   pipeline_run(&pipeline, &output, handle_entry, run, err) != 0) {
		rc = error_set(err, ERR_FAILED, "cannot reset the state at '%s'", url);
	}
	pipeline_release(&pipeline);
	buf_release(&output);
	free(url);
	return rc < 0 ? -1 : 0;
}

/* The positions go first: a run that is killed in between leaves them to read every row again. */
static enum table_result resync_table(struct table_run *run, struct error *err)
{
	bool uses_cursor = strategy_uses_cursor(run->task->status.strategy);

	for (enum strategy strategy = STRATEGY_DIFF;
	     run->settings->state_prefix && strategy <= STRATEGY_XMIN; strategy++)
		if (reset_position(run, strategy, err) < 0)
			return RESULT_FAILED;
	if (run->settings->is_lake && uses_cursor)
		return run_full_pipeline(run, PIPELINE_RESTART, err);
	enum table_result result = run_full_pipeline(run, PIPELINE_REBUILD, err);
	if (result != RESULT_OK || !uses_cursor || run->settings->dry_run)
		return result;
	result = load_in_batches(run, err);
	return result == RESULT_OK ? run_pipeline(run, PIPELINE_CHANGES, err) : result;
}

static enum table_result check_table(struct table_run *run, struct error *err)
{
	if (!run->settings->print)
		buf_printf(&run->task->output, "# %s\n", run->task->target);
	enum table_result result = run_pipeline(run, PIPELINE_CHECK, err);
	run->is_verified = result == RESULT_OK;
	return result;
}

static enum table_result run_action(struct table_run *run, struct error *err)
{
	switch (run->settings->action) {
	case ACTION_CHECK:
		return check_table(run, err);
	case ACTION_REPAIR:
		return repair_table(run, err);
	case ACTION_RESYNC:
		return resync_table(run, err);
	default:
		return sync_table(run, err);
	}
}

static void report_stage_error(const struct table_run *run)
{
	struct buf hint = {0};

	buf_add_text(&hint, json_get_text(run->error_entry, "hint") ?: "");
	add_reason_hint(&hint, run->task, run->settings, json_get_text(run->error_entry, "reason"));
	if (hint.length)
		json_object_set_new(run->error_entry, "hint",
				    json_make_lossy_string(buf_get_text(&hint)));
	buf_release(&hint);
	console_report_entry(run->task, run->error_entry);
	if (run->task->result == RESULT_FAILED)
		table_status_set_text(&run->task->status.error,
				      json_get_text(run->error_entry, "message"));
}

void table_sync_run(struct table_task *task, const struct option_registry *registry)
{
	struct table_run run = {task, registry, registry->settings, .started = time_get_now()};
	struct table_status *status = &task->status;
	struct error err = {0};

	task->result = run_action(&run, &err);
	if (run.error_entry)
		report_stage_error(&run);
	else if (task->result == RESULT_FAILED)
		table_sync_fail(task, run.settings, &err);
	if (run.is_verified)
		status->last_verification = run.started;
	if (run.data_time && !status->has_withheld_deletes)
		status->data_time = run.data_time;
	clear_outcome(&run);
	console_set_phase(task, NULL);
}
