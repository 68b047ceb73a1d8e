#include "sync_status.h"

#include "base/memory.h"
#include "base/text.h"
#include "http/retry.h"
#include "protocol/marker.h"
#include "protocol/members.h"
#include "store/state.h"

/* No target's name has a dot, so this is no table's position. */
#define STATUS_FILE_NAME "diffsync.status"

static const char *const result_names[] = {
	[RESULT_OK] = "ok",	      [RESULT_CONFLICT] = "overtaken",
	[RESULT_DIFFERS] = "differs", [RESULT_FAILED] = "failed",
	[RESULT_SKIPPED] = "skipped", [RESULT_UNFINISHED] = "unfinished",
};

#define STATUS_MEMBER(name, type) #name, type, offsetof(struct table_status, name)
static const struct member_definition status_members[] = {
	{STATUS_MEMBER(table, MEMBER_TEXT)},
	{STATUS_MEMBER(name, MEMBER_TEXT)},
	{STATUS_MEMBER(qualified_name, MEMBER_TEXT)},
	{STATUS_MEMBER(cursor, MEMBER_TEXT)},
	{STATUS_MEMBER(key, MEMBER_TEXT)},
	{STATUS_MEMBER(synced_version, MEMBER_TEXT)},
	{STATUS_MEMBER(reconciled_shape, MEMBER_TEXT)},
	{STATUS_MEMBER(filter, MEMBER_TEXT)},
	{STATUS_MEMBER(server, MEMBER_TEXT)},
	{STATUS_MEMBER(error, MEMBER_TEXT)},
	{STATUS_MEMBER(has_withheld_deletes, MEMBER_FLAG)},
	{STATUS_MEMBER(last_run, MEMBER_TIME)},
	{STATUS_MEMBER(last_success, MEMBER_TIME)},
	{STATUS_MEMBER(data_time, MEMBER_TIME)},
	{STATUS_MEMBER(last_verification, MEMBER_TIME)},
	{STATUS_MEMBER(billed_since, MEMBER_TIME)},
	{0},
};

const char *table_result_get_name(enum table_result result)
{
	return result_names[result];
}

void table_status_set_text(char **field, const char *text)
{
	char *copy = xstrdup_or_null(text);

	free(*field);
	*field = copy;
}

void table_status_release(struct table_status *status)
{
	members_release(status_members, status);
	*status = (struct table_status){0};
}

void sync_status_get_table(const struct sync_status *status, const char *target,
			   struct table_status *table)
{
	const json_t *entry = json_object_get(status->tables, target);

	json_decref(members_parse(status_members, table, entry));
	table->strategy = strategy_parse(json_get_text(entry, "strategy"));
	table->bytes_billed = json_get_int(entry, "bytes_billed", 0);
	for (size_t i = RESULT_OK; i < ARRAY_LENGTH(result_names); i++)
		if (json_has_text(entry, "result", result_names[i]))
			table->result = (enum table_result)i;
}

void sync_status_put_table(struct sync_status *status, const char *target,
			   const struct table_status *table)
{
	json_t *entry = json_pack("{ss* ss* sI}", "strategy", strategy_get_name(table->strategy),
				  "result", result_names[table->result], "bytes_billed",
				  (json_int_t)table->bytes_billed);

	members_write(status_members, table, entry);
	json_object_set_new(status->tables, target, entry);
}

void sync_status_release(struct sync_status *status)
{
	json_decref(status->tables);
	status->tables = NULL;
}

static int read_document(struct store *store, struct sync_status *status, struct object *stored,
			 struct error *err)
{
	int found = store_get(store, store_get_path(store), MARKER_MAX_BYTES, stored, err);
	json_t *document =
		found > 0 ? marker_parse(buf_get_text(&stored->data), stored->data.length, err)
			  : NULL;

	sync_status_release(status);
	if (found == 0)
		status->tables = json_object();
	else if (marker_is(document, DOCUMENT_STATUS) &&
		 json_is_object(json_get_member(document, "tables")))
		status->tables = json_incref(json_get_member(document, "tables"));
	else if (document)
		error_set(err, ERR_FAILED, "the file holds something other than a status");
	json_decref(document);
	if (found > 0 && !status->tables)
		error_add_hint(
			err,
			"restore the file; or remove it, and each table's strategy is chosen again");
	return status->tables ? 0 : -1;
}

static int update_document(struct store *store, status_updater *update, void *context,
			   struct error *err)
{
	struct sync_status status = {0};
	struct object stored = {0};
	struct buf line = {0};
	int rc = read_document(store, &status, &stored, err);

	if (rc == 0) {
		json_t *document = marker_new(DOCUMENT_STATUS);

		update(context, &status);
		json_object_set(document, "tables", status.tables);
		buf_add_json(&line, document);
		buf_add_char(&line, '\n');
		json_decref(document);
		rc = store_compare_and_swap(store, store_get_path(store), stored.version, &line,
					    err);
	}
	buf_release(&line);
	object_release(&stored);
	sync_status_release(&status);
	return rc;
}

int sync_status_load(struct sync_status *status, const char *state_prefix, struct error *err)
{
	char *url = xasprintf("%s" STATUS_FILE_NAME, state_prefix);
	struct store *store = state_open_store(url, err);
	struct object stored = {0};
	int rc = store ? read_document(store, status, &stored, err) : -1;

	if (rc < 0)
		error_wrap(err, "cannot read '%s'", url);
	object_release(&stored);
	store_free(store);
	free(url);
	return rc;
}

int sync_status_update(const char *state_prefix, status_updater *update, void *context,
		       struct error *err)
{
	char *url = xasprintf("%s" STATUS_FILE_NAME, state_prefix);
	struct store *store = state_open_store(url, err);
	struct backoff backoff = {0};
	int rc = -1;

	while (store && (rc = update_document(store, update, context, err)) < 0 &&
	       err->kind == ERR_CONFLICT && backoff_wait(&backoff, 0, err) == 0)
		continue;
	if (rc < 0)
		error_wrap(err, "cannot save '%s'", url);
	store_free(store);
	free(url);
	return rc;
}
