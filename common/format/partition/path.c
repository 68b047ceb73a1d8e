/* From a row or a record to its partition path. Every part of one starts with "KEY=", and '/' is
 * escaped, so no value can lead elsewhere. */
#include "format/partition/partition.h"

#include "base/json_scan.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "base/zone.h"
#include "cli/log.h"
#include "format/row_error.h"
#include "protocol/column_name.h"
#include "stream/chunk_file.h"
#include "stream/row.h"

#include <inttypes.h>
#include <limits.h>

struct partitioner {
	const struct header *header;
	bool is_json;
	struct field *fields; /* of a row */
	size_t *indexes;
	const char **names; /* of a record's members, without repeats */
	struct json_span *members;
	size_t name_count;
	bool *has_member;
	json_int_t null_keys;
	struct buf value, directory;
};

void buf_add_partition_value(struct buf *out, const char *value, size_t length)
{
	static const bool special[UINT8_MAX + 1] = {
		['"'] = 1, ['#'] = 1, ['%'] = 1, ['\''] = 1, ['*'] = 1,
		['/'] = 1, [':'] = 1, ['='] = 1, ['?'] = 1,  ['\\'] = 1,
		['{'] = 1, ['['] = 1, [']'] = 1, ['^'] = 1,  [0x7f] = 1};

	for (size_t i = 0; i < length; i++) {
		uint8_t c = (uint8_t)value[i];

		if (c < ' ' || special[c])
			buf_printf(out, "%%%02X", c);
		else
			buf_add_char(out, (char)c);
	}
}

/* Each of these returns NULL, or what is wrong with the value. */

static const char *format_time(struct partitioner *partitioner, const char *format)
{
	bool is_instant;
	int64_t time;

	if (!parse_time(partitioner->value.data, partitioner->value.length, &time, &is_instant))
		return "is not a date or time such as 2024-01-31T12:00:00Z";
	time += is_instant ? zone_get_offset(time) : 0;
	if (time < EARLIEST_TIME || time > LATEST_TIME)
		return "is outside the years 1 to 9999 in that time zone";
	partitioner->value.length = 0;
	buf_add_partition_time(&partitioner->value, format, time);
	return NULL;
}

static const char *add_level(struct partitioner *partitioner, const struct partition_key *key,
			     bool is_null)
{
	const char *reason = key->format && partitioner->value.length
				     ? format_time(partitioner, key->format)
				     : NULL;
	size_t start = partitioner->directory.length;

	if (reason)
		return reason;
	if (utf8_get_valid_length(partitioner->value.data, partitioner->value.length) <
	    partitioner->value.length)
		return "is not UTF-8";
	buf_add_text(&partitioner->directory, key->name);
	buf_add_char(&partitioner->directory, '=');
	if (!is_null && (!partitioner->value.length ||
			 !strcmp(buf_get_text(&partitioner->value), PARTITION_DEFAULT)))
		partitioner->null_keys += column_names_are_equal(key->name, key->column);
	if (partitioner->value.length == 0)
		buf_add_text(&partitioner->directory, PARTITION_DEFAULT);
	buf_add_partition_value(&partitioner->directory, partitioner->value.data,
				partitioner->value.length);
	if (partitioner->directory.length - start > NAME_MAX)
		return "makes a directory name longer than 255 bytes";
	buf_add_char(&partitioner->directory, '/');
	return partitioner->directory.length < PARTITION_PATH_BUFFER_SIZE
		       ? NULL
		       : "makes a path too long for S3";
}

static const char *read_field(struct partitioner *partitioner, struct field field)
{
	if (field_is_null(field) ||
	    buf_add_unescaped(&partitioner->value, field.text, field.length))
		return NULL;
	return "has an unknown escape";
}

static bool member_is_null(struct json_span member)
{
	return !member.text || *member.text == 'n';
}

static const char *read_member(struct partitioner *partitioner, struct json_span member)
{
	if (member_is_null(member))
		return NULL;
	if (*member.text == '{' || *member.text == '[')
		return "is an object or an array, which cannot name a directory";
	if (*member.text == '"')
		return buf_add_json_unescaped(&partitioner->value, member) ? NULL
									   : "is not Unicode text";
	buf_add(&partitioner->value, member.text, member.length);
	return NULL;
}

static int build_row_path(struct partitioner *partitioner, const struct lines *lines,
			  const char *line, size_t length, struct error *err)
{
	const struct header *header = partitioner->header;

	length -= length > 0 && line[length - 1] == '\r';
	if (row_split(line, length, partitioner->fields, header->schema.count) !=
	    header->schema.count)
		return reject_field(header, lines, line, "", err);
	for (size_t i = 0; i < header->partition_key_count; i++) {
		struct field field = partitioner->fields[partitioner->indexes[i]];

		partitioner->value.length = 0;
		const char *reason = read_field(partitioner, field);
		if (reason || (reason = add_level(partitioner, &header->partition_keys[i],
						  field_is_null(field))))
			return reject_field(header, lines, field.text, reason, err);
	}
	return 0;
}

COLD static int wrap_record_error(const struct lines *lines, const char *line, struct error *err)
{
	uint64_t number = lines->first;

	for (const char *at = lines->text.data; at < line; at++)
		number += *at == '\n';
	return error_wrap(err, "cannot partition record %" PRIu64, number);
}

static int build_record_path(struct partitioner *partitioner, const struct lines *lines,
			     const char *line, size_t length, struct error *err)
{
	if (json_find_members(line, length, partitioner->names, partitioner->name_count,
			      partitioner->members, err) < 0)
		return wrap_record_error(lines, line, err);
	for (size_t i = 0; i < partitioner->header->partition_key_count; i++) {
		const struct partition_key *key = &partitioner->header->partition_keys[i];
		struct json_span member = partitioner->members[partitioner->indexes[i]];

		partitioner->value.length = 0;
		partitioner->has_member[partitioner->indexes[i]] |= member.text != NULL;
		const char *reason = read_member(partitioner, member);
		if (reason || (reason = add_level(partitioner, key, member_is_null(member)))) {
			partitioner->value.length = 0;
			buf_add_excerpt(&partitioner->value, member.text, member.length);
			error_set(err, ERR_FAILED, "member '%s': %s %s", key->column,
				  buf_get_text(&partitioner->value), reason);
			return wrap_record_error(lines, line, err);
		}
	}
	return 0;
}

const char *partitioner_find_path(struct partitioner *partitioner, const struct lines *lines,
				  const char *line, size_t length, struct error *err)
{
	partitioner->directory.length = 0;
	int rc = partitioner->is_json ? build_record_path(partitioner, lines, line, length, err)
				      : build_row_path(partitioner, lines, line, length, err);
	return rc < 0 ? NULL : buf_get_text(&partitioner->directory);
}

static size_t intern_name(struct partitioner *partitioner, const char *name)
{
	for (size_t i = 0; i < partitioner->name_count; i++)
		if (strcmp(partitioner->names[i], name) == 0)
			return i;
	partitioner->names[partitioner->name_count] = name;
	return partitioner->name_count++;
}

struct partitioner *partitioner_new(const struct header *header, enum stream_kind kind)
{
	struct partitioner *partitioner = xcalloc(1, sizeof(*partitioner));
	size_t count = header->partition_key_count;

	partitioner->header = header;
	partitioner->is_json = kind == STREAM_NDJSON;
	partitioner->fields = xcalloc(header->schema.count, sizeof(*partitioner->fields));
	partitioner->indexes = xcalloc(count, sizeof(*partitioner->indexes));
	partitioner->names = xcalloc(count, sizeof(*partitioner->names));
	partitioner->members = xcalloc(count, sizeof(*partitioner->members));
	partitioner->has_member = xcalloc(count, sizeof(*partitioner->has_member));
	for (size_t i = 0; i < count; i++) {
		const char *column = header->partition_keys[i].column;

		partitioner->indexes[i] = partitioner->is_json
						  ? intern_name(partitioner, column)
						  : (size_t)schema_find(&header->schema, column);
	}
	return partitioner;
}

void partitioner_finish(const struct partitioner *partitioner, struct trailer *trailer)
{
	if (partitioner->null_keys) {
		trailer->counters = trailer->counters ?: json_object();
		json_object_set_new(trailer->counters, COUNTER_NULL_KEYS,
				    json_integer(partitioner->null_keys));
	}
	for (size_t i = 0; i < partitioner->name_count; i++)
		if (!partitioner->has_member[i] && partitioner->directory.length &&
		    partitioner->header->schema.count == 0)
			log_note("no record has a member '%s', so all are under " PARTITION_DEFAULT,
				 partitioner->names[i]);
}

void partitioner_free(struct partitioner *partitioner)
{
	if (!partitioner)
		return;
	free(partitioner->fields);
	free(partitioner->indexes);
	free(partitioner->names);
	free(partitioner->members);
	free(partitioner->has_member);
	buf_release(&partitioner->value);
	buf_release(&partitioner->directory);
	free(partitioner);
}
