#include "table_definition.h"

#include "base/calendar.h"
#include "base/memory.h"
#include "columns.h"
#include "protocol/column_name.h"

#include <strings.h>

#define HIVE_IO "org.apache.hadoop.hive.ql.io."
#define RETYPE_SNAPSHOT "diffsync.retype_snapshot"
#define OTHER_TABLE_HINT                                                                           \
	"register these files under another name, or drop the table first; after a change of format or partition keys, the Glue table must be dropped and registered again, which deletes no file"

static json_t *build_parquet_storage(void)
{
	return json_pack("{ss ss s{ss s{ss}}}", "InputFormat",
			 HIVE_IO "parquet.MapredParquetInputFormat", "OutputFormat",
			 HIVE_IO "parquet.MapredParquetOutputFormat", "SerdeInfo",
			 "SerializationLibrary", HIVE_IO "parquet.serde.ParquetHiveSerDe",
			 "Parameters", "serialization.format", "1");
}

static json_t *build_json_storage(const struct dataset *d)
{
	/* Others' records may nest objects, whose keys the reader would otherwise put in lower
	 * case, and reject if two then met. A stream's JSON columns are strings. */
	const char *ignores_case = d->has_given_schema ? "false" : NULL;

	return json_pack("{ss ss s{ss s{ss*}}}", "InputFormat",
			 "org.apache.hadoop.mapred.TextInputFormat", "OutputFormat",
			 HIVE_IO "HiveIgnoreKeyTextOutputFormat", "SerdeInfo",
			 "SerializationLibrary", OPENX_SERDE, "Parameters", "case.insensitive",
			 ignores_case);
}

json_t *table_build_spectrum_settings(void)
{
	static const char *const handling_settings[] = {
		"surplus_char_handling", "surplus_bytes_handling", "invalid_char_handling",
		"numeric_overflow_handling"};
	json_t *settings = json_pack("{ss}", "data_cleansing_enabled", "true"); /* turns them on */

	for (size_t i = 0; i < ARRAY_LENGTH(handling_settings); i++)
		json_object_set_new(settings, handling_settings[i], json_string("FAIL"));
	return settings;
}

json_t *table_new(const char *name, const struct dataset *d)
{
	json_t *storage = d->is_parquet ? build_parquet_storage() : build_json_storage(d);
	json_t *keys = json_array();
	const char *codec = d->is_gzip ? "gzip" : NULL;

	if (!codec && d->is_parquet && !d->is_scanned)
		codec = "zstd";

	json_object_update_new(storage, json_pack("{ss sb si s[] s[] sb}", "Location", d->location,
						  "Compressed", codec != NULL, "NumberOfBuckets",
						  -1, "BucketColumns", "SortColumns",
						  "StoredAsSubDirectories", false));
	for (size_t i = 0; i < d->keys.count; i++)
		json_array_append_new(
			keys, json_pack("{ss ss}", "Name", d->keys.items[i], "Type", "string"));
	json_t *settings = json_pack("{ss ss ss* ss}", "EXTERNAL", "TRUE", "classification",
				     d->is_parquet ? "parquet" : "json", "compressionType", codec,
				     "typeOfData", "file");
	json_object_update_new(settings, table_build_spectrum_settings());
	return json_pack("{ss ss so so so}", "Name", name, "TableType", "EXTERNAL_TABLE",
			 "StorageDescriptor", storage, "PartitionKeys", keys, "Parameters",
			 settings);
}

bool table_is_parquet(const json_t *table)
{
	return strcasestr(json_get_text(table, SERDE_PATH) ?: "", "parquet") != NULL;
}

static const char *get_setting(const json_t *table, const char *name)
{
	const json_t *of_serde = json_get_member(table, SERDE_SETTINGS_PATH);

	return json_string_value(json_object_get(json_get_member(table, "Parameters"), name)
					 ?: json_object_get(of_serde, name));
}

bool table_has_flag(const json_t *table, const char *name)
{
	return strcasecmp(get_setting(table, name) ?: "", "true") == 0;
}

void table_get_partition_keys(const json_t *table, struct list *keys)
{
	const json_t *listed = json_get_member(table, "PartitionKeys");

	for (size_t i = 0; i < json_array_size(listed); i++)
		list_append(keys, json_get_text(json_array_get(listed, i), "Name") ?: "");
}

static const char *join_names(struct buf *text, const struct list *names)
{
	for (size_t i = 0; i < names->count; i++)
		buf_printf(text, "%s%s", i ? ", " : "", names->items[i]);
	return names->count ? buf_get_text(text) : "nothing";
}

static int check_keys(const json_t *table, const struct dataset *d, struct error *err)
{
	struct buf table_text = {0}, ours = {0};
	struct list keys = {0};
	int rc = 0;

	table_get_partition_keys(table, &keys);
	const char *existing = join_names(&table_text, &keys),
		   *requested = join_names(&ours, &d->keys);
	if (keys.count != d->keys.count || !column_names_are_equal(existing, requested)) {
		error_set(err, ERR_FAILED, "the table is partitioned by %s, but the files by %s",
			  existing, requested);
		rc = error_add_hint(err, OTHER_TABLE_HINT);
	}
	list_release(&keys);
	buf_release(&table_text);
	buf_release(&ours);
	return rc;
}

/* What keeps the table from showing files as lake-put writes them, or NULL. */
static const char *find_incompatibility(const json_t *table, const struct dataset *d)
{
	const char *serde = json_get_text(table, SERDE_PATH) ?: "";
	const char *skipped = get_setting(table, "skip.header.line.count");

	if (d->is_parquet && !table_is_parquet(table))
		return "the table does not read Parquet";
	if (!d->is_parquet && !strcasestr(serde, "JsonSerDe"))
		return "the table does not read JSON";
	if (json_array_size(json_get_member(table, "StorageDescriptor.BucketColumns")))
		return "the table is bucketed, and the files are not";
	if (d->is_parquet && table_has_flag(table, "parquet.column.index.access"))
		return "the table reads columns by position (parquet.column.index.access)";
	if (!d->is_parquet && skipped && strcmp(skipped, "0") != 0)
		return "the table skips the first lines of each file (skip.header.line.count)";
	return NULL;
}

int table_check(const json_t *table, const struct dataset *d, struct error *err)
{
	const char *location = json_get_text(table, LOCATION_PATH);
	const char *kind = get_setting(table, "table_type"), *error_message;

	if (json_has_text(table, "TableType", "VIRTUAL_VIEW") ||
	    json_get_member(table, "TargetTable") || json_get_member(table, "FederatedTable") ||
	    (kind && (!strcasecmp(kind, "iceberg") || !strcasecmp(kind, "delta"))))
		error_set(err, ERR_FAILED,
			  "the table is a view, a link, or a federated, Iceberg or Delta table");
	else if (!dataset_is_at(d, "", location))
		error_set(err, ERR_FAILED, "the table reads '%s', not '%s'", location ?: "",
			  d->location);
	else if (!d->is_scanned && (error_message = find_incompatibility(table, d)))
		error_set(err, ERR_FAILED, "%s", error_message);
	else
		return check_keys(table, d, err);
	return error_add_hint(err, OTHER_TABLE_HINT);
}

/* A delayed receipt must not undo the type change of a later one. */
static int record_retype_snapshot(json_t *table, const struct dataset *d, struct error *err)
{
	const char *recorded = get_setting(table, RETYPE_SNAPSHOT);
	int64_t recorded_time;
	char text[TIME_BUFFER_SIZE];

	if (!d->snapshot)
		return 0;
	if (recorded && parse_instant(recorded, &recorded_time) && d->snapshot < recorded_time)
		return error_set(
			err, ERR_FAILED,
			"the column types are from snapshot %s, which is later than the receipt's, %s",
			recorded, format_timestamp(text, d->snapshot));
	return json_object_set_new(get_or_add_member(table, "Parameters", json_object()),
				   RETYPE_SNAPSHOT,
				   json_string(format_timestamp(text, d->snapshot)));
}

int table_extend(json_t *table, const struct dataset *d, bool allow_lossy, json_t *added,
		 json_t *retyped, struct error *err)
{
	if (columns_extend(json_get_member(table, "StorageDescriptor"), d, allow_lossy, added,
			   retyped, err) < 0 ||
	    (json_array_size(retyped) && record_retype_snapshot(table, d, err) < 0))
		return -1;
	if (json_array_size(json_get_member(table, "StorageDescriptor.Columns")))
		return 0;
	if (d->schema.count)
		return error_set(
			err, ERR_USAGE,
			"every column is a partition key: name a key otherwise, as in --partition-by c=country");
	error_set(err, ERR_USAGE,
		  "the table does not exist, and nothing says what its columns are");
	return error_add_hint(err, "give --schema FILE; 'from-ndjson --print-schema' writes one");
}
