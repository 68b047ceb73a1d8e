#include "sample.h"

#include "base/io.h"
#include "base/json_scan.h"
#include "base/memory.h"
#include "format/gzip/gunzip.h"
#include "protocol/column_name.h"

#define SAMPLE_SIZE MIB
#define MAX_DIRECTORIES 10 /* to look into for a file */

static int stop_when_full(void *uncompressed, struct error *err)
{
	if (((const struct buf *)uncompressed)->length < SAMPLE_SIZE)
		return 0;
	return error_set(err, ERR_TRUNCATED, "the sample is full");
}

static int decompress_prefix(struct buf *data, struct error *err)
{
	struct buf uncompressed = {0};
	struct gunzip gunzip = {
		.out = &uncompressed, .drain = stop_when_full, .context = &uncompressed};
	int rc = gunzip_add(&gunzip, data->data, data->length, err);

	gunzip_release(&gunzip);
	buf_release(data);
	*data = uncompressed;
	return rc < 0 && uncompressed.length < SAMPLE_SIZE ? -1 : 0;
}

/* from-ndjson calls the member "@timestamp" "_timestamp", and BigQuery ignores case. */
static void match_members(struct dataset *d, json_t *seen)
{
	json_t *by_column = json_object(), *unused;
	const char *member;

	json_object_foreach(seen, member, unused) {
		char *mapped = column_name_map(member), *folded = column_name_fold(mapped);

		json_object_set_new(by_column, folded, json_string(member));
		free(folded);
		free(mapped);
	}
	for (size_t i = 0; i < d->schema.count; i++) {
		const char *name = d->schema.columns[i].name;
		char *folded = column_name_fold(name);

		if (json_object_get(seen, name))
			json_object_set_new(d->members, name, json_string(name));
		else if (json_object_get(by_column, folded))
			json_object_set(d->members, name, json_object_get(by_column, folded));
		free(folded);
	}
	json_decref(by_column);
}

/* Past a record, whose members' names are added to `seen`. */
static const char *read_member_names(struct json_scan *s, const char *at, json_t *seen)
{
	struct buf text = {0};
	struct json_span name = {0};
	bool more;

	at = json_enter(s, at, '}', &more);
	while (more && (at = json_read_name(s, at, &name)) && (at = json_skip_value(s, at, 0))) {
		text.length = 0;
		if (buf_add_json_unescaped(&text, name))
			json_object_set_new(seen, buf_get_text(&text), json_true());
		at = json_advance(s, at, '}', &more);
	}
	buf_release(&text);
	return at;
}

static int sample_records(struct dataset *d, struct buf *data, struct error *err)
{
	const char *at = buf_get_text(data), *end = at + data->length, *error_message = NULL;
	json_t *seen = json_object();

	at += get_bom_length(at, data->length);
	while (!error_message && (at += strspn(at, " \t\r\n")) < end) {
		struct json_scan s = {.end = memchr(at, '\n', (size_t)(end - at)) ?: end};
		const char *past = *at == '{' ? read_member_names(&s, at, seen) : NULL;

		if (past && past[strspn(past, " \t\r")] == '{')
			error_message =
				"the file has several records on a line, of which Athena shows only one";
		else if (!past && json_object_size(seen) == 0 && (*at != '{' || s.end < end))
			error_message =
				"the file is neither Parquet nor JSON with a record on each line";
		at = s.end;
	}
	match_members(d, seen);
	json_decref(seen);
	if (!error_message)
		return 0;
	error_set(err, ERR_FAILED, "%s", error_message);
	return error_add_hint(err,
			      "lake-cat reads records without newlines, to write them anew; for "
			      "another format, create the table in Athena and leave out --schema");
}

static int sample_file(struct dataset *d, const char *path, struct buf *data, struct error *err)
{
	const char *extension = strrchr(path, '.') ?: "";

	d->is_parquet = strncmp(buf_get_text(data), "PAR1", 4) == 0;
	d->is_gzip = strncmp(buf_get_text(data), "\x1f\x8b", 2) == 0;
	if (d->is_parquet)
		return 0;
	if (d->is_gzip && strcmp(extension, ".gz") != 0) {
		error_set(err, ERR_FAILED,
			  "the file is gzip, which Athena decompresses only if named .gz");
		return error_add_hint(err, "have the writer add the extension, or copy the records "
					   "with lake-cat");
	}
	if (d->is_gzip && decompress_prefix(data, err) < 0)
		return -1;
	return sample_records(d, data, err);
}

int sample_files(struct dataset *d, struct location_reader *bucket, struct error *err)
{
	size_t count = json_array_size(d->partitions);
	struct buf data = {0};
	char *path = NULL;
	int rc = count ? 0 : bucket_find_file(bucket, "", &path, err);

	for (size_t i = 1; rc == 0 && i <= count && i <= MAX_DIRECTORIES; i++)
		rc = bucket_find_file(bucket, partition_get_directory(d->partitions, count - i),
				      &path, err);
	if (rc > 0 && bucket_read_start(bucket, path, SAMPLE_SIZE, &data, err) < 0) {
		rc = -1;
	} else if (rc > 0 && sample_file(d, path, &data, err) < 0) {
		rc = error_wrap(err, "'%s%s'", d->location, path);
	}
	buf_release(&data);
	free(path);
	return rc;
}
