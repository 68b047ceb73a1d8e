/* Data files are resolved relative to the manifest, not by its keys, so that a copied export works.
 */
#include "base/calendar.h"
#include "base/memory.h"
#include "export.h"
#include "format/json/documents.h"
#include "stream/records.h"

#include <inttypes.h>

#define SUMMARY "manifest-summary.json"
#define FILE_LIST "manifest-files.json"
#define PIPELINE_MANIFEST "manifest"
#define MAX_MANIFEST_SIZE (256 * MIB)

static const char *get_base_name(const char *path)
{
	return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static char *get_manifest_directory(const char *path)
{
	const char *name = get_base_name(path);

	if (!*name || !strcmp(name, SUMMARY) || !strcmp(name, FILE_LIST) ||
	    !strcmp(name, PIPELINE_MANIFEST))
		return xstrndup(path, (size_t)(name - path));
	return xasprintf("%s/", path);
}

/* Adds each JSON object in a file of the directory to `objects`. Returns as store_get(). */
static int read_objects(const struct table_export *e, const char *name, json_t *objects,
			struct error *err)
{
	char *key = xasprintf("%s%s", e->directory, name);
	struct object object = {0};
	struct buf lines = {0};
	size_t count = 0;
	int rc = store_get(e->store, key, MAX_MANIFEST_SIZE, &object, err);
	struct records records = {.raw = object.data};

	object.data = (struct buf){0};
	if (rc > 0 && records_split(&records, true, &lines, &count, err) < 0)
		rc = -1;
	for (const char *line = lines.data; rc > 0 && count > 0; count--) {
		size_t length = strcspn(line, "\n");

		if (json_array_append_new(objects, json_parse(line, length, err)) < 0)
			rc = -1;
		line += length + 1;
	}
	records_release(&records);
	buf_release(&lines);
	object_release(&object);
	free(key);
	return rc < 0 ? error_wrap(err, "%s", name) : rc;
}

/* Takes ownership of `key`. */
static void add_file(struct table_export *e, char *key, const char *md5, int64_t item_count)
{
	e->files = xreallocarray(e->files, e->file_count + 1, sizeof(*e->files));
	e->files[e->file_count] =
		(struct export_file){.md5 = xstrdup_or_null(md5), .item_count = item_count};
	e->files[e->file_count++].key = key;
}

/* All incremental exports under a prefix share one directory of data, beside their own. */
static char *build_data_key(const struct table_export *e, const char *listed, bool is_local)
{
	int length = (int)strlen(e->directory);

	if (!strstr(listed, "AWSDynamoDB/data/"))
		return xasprintf("%sdata/%s", e->directory, get_base_name(listed));
	if (is_local)
		return xasprintf("%s../data/%s", e->directory, get_base_name(listed));
	for (length -= length > 0; length > 0 && e->directory[length - 1] != '/';)
		length--;
	return xasprintf("%.*sdata/%s", length, e->directory, get_base_name(listed));
}

static int list_files(struct table_export *e, const json_t *summary, bool is_local,
		      struct error *err)
{
	json_t *entries = json_array(), *entry;
	int64_t total = 0, expected = json_get_int(summary, "itemCount", -1);
	int rc = read_objects(e, FILE_LIST, entries, err);
	size_t i;

	if (rc == 0)
		rc = error_set(err, ERR_FAILED,
			       FILE_LIST " is missing: copy the export's whole directory");
	json_array_foreach(entries, i, entry) {
		const char *key = json_get_text(entry, "dataFileS3Key");
		int64_t items = json_get_int(entry, "itemCount", -1);

		if (!key || items < 0 || __builtin_add_overflow(total, items, &total))
			rc = error_set(err, ERR_FAILED, "entry %zu of " FILE_LIST " is damaged",
				       i + 1);
		else
			add_file(e, build_data_key(e, key, is_local),
				 json_get_text(entry, "md5Checksum"), items);
	}
	json_decref(entries);
	if (rc < 0 || total == expected)
		return rc;
	return error_set(err, ERR_FAILED,
			 FILE_LIST " lists %" PRId64 " items, but " SUMMARY " counts %" PRId64,
			 total, expected);
}

static int parse_summary(const json_t *summary, struct header *header, struct error *err)
{
	bool is_incremental = json_has_text(summary, "exportType", "INCREMENTAL_EXPORT");
	const char *time = json_get_text(summary, is_incremental ? "exportToTime" : "exportTime");
	const char *table = json_get_text(summary, "tableArn");

	if (!json_has_text(summary, "outputFormat", "DYNAMODB_JSON")) {
		error_set(err, ERR_FAILED, "the export's format is not DynamoDB JSON");
		return error_add_hint(err, "export again with --export-format DYNAMODB_JSON");
	}
	/* The time of the data, not of this run, so that an older export never outranks a newer. */
	if (!parse_instant(time, &header->snapshot))
		return error_set(err, ERR_FAILED, SUMMARY " does not give the time of the export");
	header->scope = is_incremental ? SCOPE_CHANGES : SCOPE_FULL;
	header->format =
		xstrdup(is_incremental ? FORMAT_TYPED "incremental" : FORMAT_TYPED "export");
	if (table && !header->source)
		header->source = xstrdup(get_base_name(table));
	return 1;
}

static int record_manifest_time(void *context, const struct store_entry *entry, struct error *err)
{
	(void)err;
	if (strcmp(get_base_name(entry->key), PIPELINE_MANIFEST) == 0)
		*(int64_t *)context = entry->modified;
	return 0;
}

/* Data Pipeline's template writes to .../YYYY-MM-DD-hh-mm-ss/FILE, the scheduled start in UTC. */
static bool parse_scheduled_start(const char *url, int64_t *start)
{
	size_t length = strlen("/YYYY-MM-DD-hh-mm-ss/");
	char text[TIME_BUFFER_SIZE];

	if (!url || (size_t)(get_base_name(url) - url) < length)
		return false;
	const char *directory = get_base_name(url) - length;
	snprintf(text, sizeof(text), "%.10s %.2s:%.2s:%.2s", directory + 1, directory + 12,
		 directory + 15, directory + 18);
	return *directory == '/' && parse_instant(text, start);
}

/* Data Pipeline's manifest has neither counts nor a time. Its modification time is the last
 * resort, since that is after the scan and a copy renews it. */
static int parse_pipeline_manifest(struct table_export *e, const json_t *manifest,
				   struct header *header, struct error *err)
{
	const json_t *entries = json_get_member(manifest, "entries"), *entry;
	size_t i;

	if (!json_is_array(entries))
		return error_set(err, ERR_FAILED, "the manifest has no entries");
	json_array_foreach(entries, i, entry) {
		const char *url = json_get_text(entry, "url");

		if (!url)
			return error_set(err, ERR_FAILED, "entry %zu of the manifest is damaged",
					 i + 1);
		add_file(e, xasprintf("%s%s", e->directory, get_base_name(url)), NULL, -1);
	}
	header->format = xstrdup(FORMAT_TYPED "auto");
	char *key = xasprintf("%s" PIPELINE_MANIFEST, e->directory);
	int rc = store_list(e->store, key, record_manifest_time, &header->snapshot, err);
	int64_t start;
	if (parse_scheduled_start(json_get_text(json_array_get(entries, 0), "url"), &start))
		header->snapshot = MIN(header->snapshot, start);
	free(key);
	return rc < 0 ? -1 : 1;
}

int export_open(struct table_export *e, const char *url, struct header *header, struct error *err)
{
	if (!(e->store = store_open(url, err)))
		return -1;
	json_t *found = json_array();
	e->directory = get_manifest_directory(store_get_path(e->store));
	int rc = read_objects(e, SUMMARY, found, err);
	if (rc > 0 && (rc = parse_summary(json_array_get(found, 0), header, err)) > 0)
		rc = list_files(e, json_array_get(found, 0), !strstr(url, "://"), err);
	else if (rc == 0 && (rc = read_objects(e, PIPELINE_MANIFEST, found, err)) > 0)
		rc = parse_pipeline_manifest(e, json_array_get(found, 0), header, err);
	json_decref(found);
	if (rc != 0)
		return rc < 0 ? -1 : 0;
	error_set(err, ERR_FAILED, "there is no manifest");
	return error_add_hint(err, "name the directory that holds " SUMMARY
				   ", PREFIX/AWSDynamoDB/EXPORT_ID; "
				   "an export that is still running has none");
}

void export_release(struct table_export *e)
{
	store_free(e->store);
	free(e->directory);
	for (size_t i = 0; i < e->file_count; i++) {
		free(e->files[i].key);
		free(e->files[i].md5);
	}
	free(e->files);
}
