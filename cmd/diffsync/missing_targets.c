#include "missing_targets.h"

#include "base/memory.h"
#include "base/text.h"
#include "bigquery/client.h"
#include "cli/log.h"
#include "http/url.h"
#include "store/store.h"
#include "table_sync.h"

/* Adds one page of names, and replaces `token` by that of the next page or by NULL. */
static int read_table_page(struct bq *bq, const struct bq_table_name *dataset, char **token,
			   json_t *names, struct error *err)
{
	struct bq_request request = {.url = bq_build_url(bq, dataset->project, "datasets/")};
	json_t *reply, *table;
	size_t i;

	url_add_escaped(&request.url, dataset->dataset);
	buf_add_text(&request.url, "/tables?maxResults=1000");
	if (*token) {
		buf_add_text(&request.url, "&pageToken=");
		url_add_escaped(&request.url, *token);
	}
	if (bq_send_request(bq, &request, &reply, err) < 0)
		return -1;
	json_array_foreach(json_get_member(reply, "tables"), i, table)
		json_object_set_new(
			names,
			json_get_text(json_get_member(table, "tableReference"), "tableId") ?: "",
			json_true());
	table_status_set_text(token, json_get_text(reply, "nextPageToken"));
	json_decref(reply);
	return 0;
}

/* An object with a member for each table. */
static json_t *list_dataset_tables(const char *destination)
{
	char *text = xasprintf("%s.table", destination), *token = NULL;
	json_t *names = json_object();
	struct bq_table_name dataset;
	struct error err = {0};
	struct bq bq = {0};
	json_t *settings = bq_settings_new(&(struct bq_options){0}, &err);
	int rc = settings ? bq_open(&bq, settings, false, &err) : -1;

	if (rc == 0)
		rc = bq_resolve_name(&bq, &dataset, text, &err);
	while (rc == 0 && (rc = read_table_page(&bq, &dataset, &token, names, &err)) == 0 && token)
		continue;
	if (rc < 0)
		log_verbose("cannot list the tables of '%s': %s", destination, err.message);
	bq_close(&bq);
	json_decref(settings);
	free(token);
	free(text);
	return names;
}

static int stop_at_first_object(void *is_found, const struct store_entry *entry, struct error *err)
{
	*(bool *)is_found = true;
	return error_set(err, ERR_FAILED, "found '%s'", entry->key);
}

static bool has_lake_table(struct store *store, const char *target)
{
	const char *path = store_get_path(store);
	char *prefix = xasprintf("%s%s%s/", path, get_missing_slash(path), target);
	struct error err = {0};
	bool is_found = false;

	if (store_list(store, prefix, stop_at_first_object, &is_found, &err) < 0 && !is_found)
		log_verbose("cannot list '%s': %s", prefix, err.message);
	free(prefix);
	return is_found;
}

void find_missing_targets(struct task_list *list, const struct sync_settings *settings)
{
	struct store *store = NULL;
	json_t *names = NULL;

	for (struct table_task *task = list->tasks; task < list->tasks + list->count; task++) {
		if (task->result != RESULT_NONE || !table_sync_is_idle(task, settings))
			continue;
		if (settings->is_lake)
			store = store ?: store_open(settings->destination, &(struct error){0});
		else
			names = names ?: list_dataset_tables(settings->destination);
		if (store ? !has_lake_table(store, task->target)
			  : !json_object_get(names, task->target))
			table_status_set_text(&task->status.synced_version, NULL);
	}
	store_free(store);
	json_decref(names);
}
