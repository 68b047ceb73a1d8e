#include "dataset.h"

#include "base/memory.h"
#include "base/text.h"
#include "partition_path.h"
#include "protocol/header.h"

#define SCHEME "s3://"

static char *add_final_slash(const char *url)
{
	return xasprintf("%s%s", url, get_missing_slash(url));
}

int dataset_init(struct dataset *d, const char *url, struct error *err)
{
	d->members = json_object();
	d->types = json_object();
	d->partitions = json_array();
	d->emptied_partitions = json_array();
	if (!text_is_utf8(url))
		return error_set(err, ERR_USAGE, "the location is not UTF-8");
	if (!text_starts_with(url, SCHEME))
		return error_set(err, ERR_USAGE,
				 "Athena cannot read '%s': put the files under an s3:// URL", url);
	d->location = add_final_slash(url);
	if (!strstr(d->location + strlen(SCHEME) - 1, "//") && !strchr(url, '*'))
		return 0;
	error_set(err, ERR_USAGE, "Athena cannot read the location '%s'", url);
	return error_add_hint(err, "name a directory, without '//' or '*'");
}

int dataset_add_directory(const struct dataset *d, json_t *list, const char *directory,
			  struct error *err)
{
	json_t *values = directory ? directory_parse_values(directory) : NULL;
	json_t *partition = NULL;

	if (values && d->keys.count == 1 && json_array_size(values) > 1) {
		/* Athena's own recipe for Firehose: one key, whose value is 2024/01/31/05. */
		json_array_clear(values);
		json_array_append_new(values, json_stringn(directory, strlen(directory) - 1));
	}
	if (values && json_array_size(values) == d->keys.count)
		partition = json_pack("{sO ss}", "Values", values, "directory", directory);
	json_decref(values);
	if (json_array_append_new(list, partition) == 0)
		return 0;
	return error_set(err, ERR_FAILED,
			 "the directory '%s' does not give each key a value in UTF-8",
			 directory ? directory : "");
}

const char *partition_get_directory(const json_t *partitions, size_t index)
{
	return json_get_text(json_array_get(partitions, index), "directory");
}

const char *partition_get_value(const json_t *partitions, size_t index, size_t key)
{
	const json_t *values = json_get_member(json_array_get(partitions, index), "Values");

	return json_string_value(json_array_get(values, key)) ?: "";
}

static int add_directories(const struct dataset *d, json_t *list, const json_t *directories,
			   struct error *err)
{
	for (size_t i = 0; i < json_array_size(directories); i++)
		if (dataset_add_directory(
			    d, list, json_string_value(json_array_get(directories, i)), err) < 0)
			return -1;
	return 0;
}

static int parse_lake_details(struct dataset *d, const json_t *lake, struct error *err)
{
	const json_t *keys = json_get_member(lake, "partition_by");

	d->is_parquet = json_has_text(lake, "format", CHUNKS_PARQUET);
	d->is_gzip = json_has_text(lake, "format", CHUNKS_NDJSON_GZIP);
	if (!d->is_parquet && !d->is_gzip)
		return error_set(err, ERR_FAILED, "the files are neither Parquet nor NDJSON");
	for (size_t i = 0; i < json_array_size(keys); i++) {
		const char *name = json_get_text(json_array_get(keys, i), "name");

		if (!name)
			return error_set(err, ERR_FAILED, "a partition key has no name");
		list_append(&d->keys, name);
	}
	if (schema_from_json(&d->schema, lake, err) < 0 ||
	    add_directories(d, d->partitions, json_get_member(lake, "partitions"), err) < 0)
		return -1;
	d->rewritten_count = d->replaces_partitions ? json_array_size(d->partitions) : 0;
	if (add_directories(d, d->partitions, json_get_member(lake, "earlier_partitions"), err) < 0)
		return -1;
	const json_t *removed = json_get_member(lake, "removed_partitions");
	/* One that a replace left behind with other keys is no partition of this table. */
	for (size_t i = 0; i < json_array_size(removed); i++)
		if (dataset_add_directory(d, d->emptied_partitions,
					  json_string_value(json_array_get(removed, i)), err) < 0)
			error_clear(err);
	return 0;
}

int dataset_from_receipt(struct dataset *d, const struct receipt *receipt, struct error *err)
{
	const char *location = json_get_text(receipt->details, "lake.location");

	if (!location) {
		error_set(err, ERR_USAGE, "the receipt is not from lake-put");
		return error_add_hint(err, "put 'lake-put s3://BUCKET/PREFIX/' before this tool");
	}
	if (dataset_init(d, location, err) < 0)
		return -1;
	d->replaces_table = json_has_text(receipt->details, "mode", "replace");
	d->replaces_all_files =
		d->replaces_table && !json_get_member(receipt->details, "lake.has_foreign_files");
	d->shard_path = json_get_text(receipt->details, "lake.shard_path");
	d->snapshot = receipt->snapshot;
	d->replaces_partitions =
		d->replaces_table || json_has_text(receipt->details, "mode", "replace-partitions");
	if (parse_lake_details(d, json_get_member(receipt->details, "lake"), err) < 0)
		return error_wrap(err, "damaged receipt");
	return 0;
}

char *dataset_get_relative_directory(const struct dataset *d, const char *url)
{
	/* Spark and Hive register s3a:// and s3n://. */
	const char *rest = url && strncmp(url, "s3", 2) == 0 ? strstr(url, "://") : NULL;
	const char *own = strstr(d->location, "://");

	if (!rest)
		return NULL;
	char *normalized_url = add_final_slash(rest);
	char *directory = strncmp(normalized_url, own, strlen(own))
				  ? NULL
				  : xstrdup(normalized_url + strlen(own));
	free(normalized_url);
	return directory;
}

bool dataset_is_at(const struct dataset *d, const char *directory, const char *url)
{
	char *found = dataset_get_relative_directory(d, url);
	bool is_same = found && strcmp(found, directory) == 0;

	free(found);
	return is_same;
}

void dataset_release(struct dataset *d)
{
	free(d->location);
	schema_release(&d->schema);
	list_release(&d->keys);
	json_decref(d->members);
	json_decref(d->types);
	json_decref(d->partitions);
	json_decref(d->emptied_partitions);
}
