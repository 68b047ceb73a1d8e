#include "lake/table.h"

#include "base/memory.h"
#include "base/text.h"
#include "lake/commit_id.h"
#include "lake/shard.h"
#include "protocol/marker.h"

#include <errno.h>
#include <unistd.h>

#define STAGING_DIRECTORY "_diffsync/"
#define METADATA_NAME STAGING_DIRECTORY "_ledger"

/* A state names its target, so the name must not depend on the spelling, or on whether the
 * directory exists yet. */
static char *resolve_directory(const char *path, struct error *err)
{
	char *known = xstrdup(path), *real;
	size_t length = strlen(path);
	struct buf root = {0};

	while (!(real = realpath(length ? known : ".", NULL)) && errno == ENOENT && length) {
		const char *slash = memrchr(known, '/', length - 1);

		length = slash ? (size_t)(slash + 1 - known) : 0;
		known[length] = '\0';
	}
	if (!real) {
		error_set_errno(err, "cannot use '%s' as a directory", path);
		free(known);
		return NULL;
	}
	buf_printf(&root, "%s/", real[1] ? real : "");
	free(real);
	stpcpy(known, path + length);
	for (char *rest = known, *segment; (segment = strsep(&rest, "/"));)
		if (*segment && strcmp(segment, ".") != 0)
			buf_printf(&root, "%s/", segment);
	free(known);
	return buf_detach(&root);
}

int lake_table_open(struct lake_table *table, const char *url, struct error *err)
{
	if (!(table->store = store_open(url, err)))
		return -1;
	store_verify_preconditions(table->store);
	const char *path = store_get_path(table->store);
	if (!store_is_files(table->store))
		table->root = xasprintf("%s%s", path, get_missing_slash(path));
	else if (!(table->root = resolve_directory(path, err)))
		return -1;
	table->location = store_get_url(table->store, table->root);
	table->staging_prefix = lake_table_get_key(table, STAGING_DIRECTORY);
	json_t *as_text = json_string(table->location);
	bool is_valid = as_text && !strstr(table->root, "//");
	json_decref(as_text);
	if (!is_valid)
		return error_set(err, ERR_USAGE, "a table's location must be UTF-8, without '//'");
	return 0;
}

int lake_table_select_shard(struct lake_table *table, const struct header *header,
			    struct error *err)
{
	table->shard_id = header->shard_id;
	table->shard_path = shard_format_path(header, err);
	return table->shard_path ? 0 : -1;
}

int lake_table_list_shard(const struct lake_table *table, store_visitor *visit, void *context,
			  struct error *err)
{
	char *prefix = lake_table_get_key(table, table->shard_path);
	int rc = store_list(table->store, prefix, visit, context, err);

	free(prefix);
	return rc;
}

bool lake_table_may_have_catalog(const struct lake_table *table)
{
	return text_starts_with(table->location, "s3://");
}

char *lake_table_get_key(const struct lake_table *table, const char *name)
{
	return xasprintf("%s%s", table->root, name);
}

int lake_table_read_metadata(struct lake_table *table, struct error *err)
{
	char *key = lake_table_get_key(table, METADATA_NAME);
	struct object stored = {0};
	int found = store_is_files(table->store) && access(table->staging_prefix, F_OK) < 0 &&
				    errno == ENOENT
			    ? 0
			    : store_get(table->store, key, MARKER_MAX_BYTES, &stored, err);

	table_metadata_release(&table->metadata);
	free(table->version);
	table->version = xstrdup_or_null(stored.version);
	int rc = found > 0 ? table_metadata_parse(&table->metadata, &stored.data, err) : found;
	object_release(&stored);
	free(key);
	if (rc < 0)
		return error_wrap(err, "cannot read " METADATA_NAME);
	return shard_unpack_metadata(&table->metadata, table->shard_id, err);
}

static int write_metadata(struct lake_table *table, const struct table_metadata *next,
			  struct error *err)
{
	char *key = lake_table_get_key(table, METADATA_NAME);
	struct buf text = {0};
	int rc;

	json_t *object = table_metadata_to_json(next);
	if (table->shard_id && next->last_commit)
		shard_pack_metadata(object, table->shard_id);
	buf_add_json(&text, object);
	buf_add_char(&text, '\n');
	if (text.length > MARKER_MAX_BYTES) {
		error_set(err, ERR_FAILED, "the metadata would be over the limit of 16 MiB");
		rc = error_add_hint(err, "make fewer partitions");
	} else {
		rc = store_compare_and_swap(table->store, key, table->version, &text, err);
	}
	if (rc == 0) {
		table_metadata_release(&table->metadata);
		table->metadata = table_metadata_copy(next);
	}
	json_decref(object);
	buf_release(&text);
	free(key);
	return rc < 0 ? error_wrap(err, "cannot write " METADATA_NAME) : 0;
}

int lake_table_create(struct lake_table *table, struct error *err)
{
	if (table->metadata.created)
		return 0;
	if (store_make_directory(table->store, table->staging_prefix, err) < 0)
		return -1;
	struct table_metadata empty = table_metadata_create();
	int rc = write_metadata(table, &empty, err);
	table_metadata_release(&empty);
	if (rc == 0 || err->kind != ERR_CONFLICT)
		return rc;
	error_clear(err);
	return lake_table_read_metadata(table, err);
}

char *lake_table_get_plan_key(const struct lake_table *table, const char *commit)
{
	struct commit_id commit_id;

	return commit && commit_id_parse(&commit_id, commit)
		       ? xasprintf("%s_%s" PLAN_SUFFIX, table->staging_prefix, commit_id.text)
		       : NULL;
}

int lake_table_commit(struct lake_table *table, const struct table_metadata *next,
		      const struct commit_plan *plan, struct error *err)
{
	const struct http_body body = {.spool = &plan->spool, .length = plan->spool.size};
	char *key = lake_table_get_plan_key(table, next->last_commit);
	int rc = body.length ? store_put(table->store, key, &body, err) : 0;

	free(key);
	return rc < 0 ? error_wrap(err, "cannot store the plan") : write_metadata(table, next, err);
}

void lake_table_close(struct lake_table *table)
{
	commit_plan_release(&table->incomplete_commit);
	table_metadata_release(&table->metadata);
	json_decref(table->initial_syncs);
	free(table->initial_commit);
	free(table->version);
	free(table->shard_path);
	free(table->staging_prefix);
	free(table->location);
	free(table->root);
	store_free(table->store);
}
