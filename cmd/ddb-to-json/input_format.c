#include "input_format.h"

#include "base/text.h"
#include "format/json/documents.h"
#include "format/json/json_text.h"

#define SEQUENCE_DIGITS 40
#define ADDED_BUFFER_SIZE 128 /* for the sequence and the member for deletes */

static const char *const input_format_names[] = {"auto",	"items",   "export",
						 "incremental", "streams", "hive"};

enum { KEYS, NEW_IMAGE, METADATA, EVENT_NAME, DYNAMODB, SEQUENCE, ITEM, MEMBER_COUNT };

static const char *const member_names[] = {"Keys",     "NewImage",	 "Metadata", "eventName",
					   "dynamodb", "SequenceNumber", "Item"};

/* A stream's event has most of these one level down. */
static const char *find_members(struct json_scan *s, const char *at, struct json_span *members)
{
	at = json_read_members(s, at, member_names, MEMBER_COUNT, members);
	if (at && members[EVENT_NAME].text && members[DYNAMODB].text &&
	    !json_read_members(s, members[DYNAMODB].text, member_names, MEMBER_COUNT, members))
		return NULL;
	return at;
}

static const char *convert_export(struct item_decoder *d, const char *at)
{
	struct json_scan *s = &d->scan;
	struct json_span name;
	bool more;

	if (!(at = json_read_name(s, json_skip_whitespace(s, at + 1), &name)))
		return NULL;
	if (!json_string_is(name, "Item"))
		return json_scan_fail(s, name.text, "expected \"Item\"");
	if (!(at = decode_item(d, at)))
		return NULL;
	at = json_advance(s, at, '}', &more);
	return more ? json_scan_fail(s, at, "expected nothing beside \"Item\"") : at;
}

/* The time of an exported change is reported both as "1" and as {"N":"1"}. */
static struct json_span find_write_time(struct json_scan *s, const char *metadata)
{
	static const char *const names[] = {"WriteTimestampMicros", "N"};
	struct json_span found[ARRAY_LENGTH(names)] = {0};

	if (!json_read_members(s, metadata, names, 1, found) || !found[0].text)
		return found[0];
	return *found[0].text == '{' && json_read_members(s, found[0].text, names + 1, 1, found + 1)
		       ? found[1]
		       : found[0];
}

static const char *add_sequence(struct item_decoder *d, const char *record, struct json_span number)
{
	size_t digits = number.text && *number.text == '"' ? number.length - 2 : 0;

	if (digits == 0 || digits > SEQUENCE_DIGITS ||
	    strspn(number.text + 1, "0123456789") != digits)
		return json_scan_fail(&d->scan, record,
				      "the change has no SequenceNumber or WriteTimestampMicros");
	d->to = stpcpy(d->to, "\"" SEQUENCE_COLUMN "\":\"");
	memset(d->to, '0', SEQUENCE_DIGITS);
	d->to = stpcpy(mempcpy(d->to + SEQUENCE_DIGITS - digits, number.text + 1, digits), "\",");
	return record;
}

static const char *convert_change(struct item_decoder *d, const char *record, bool is_event)
{
	struct json_span m[MEMBER_COUNT] = {0};
	const char *end = find_members(&d->scan, record, m);

	if (!end)
		return NULL;
	if (!m[KEYS].text || !m[is_event ? EVENT_NAME : METADATA].text)
		return json_scan_fail(&d->scan, record,
				      is_event ? "expected \"eventName\" and \"Keys\""
					       : "expected \"Metadata\" and \"Keys\"");
	bool is_delete = is_event ? json_string_is(m[EVENT_NAME], "REMOVE") : !m[NEW_IMAGE].text;
	if (!is_delete && !m[NEW_IMAGE].text)
		return json_scan_fail(
			&d->scan, record,
			"the event has no NewImage: the stream's view must include it");
	if (!decode_item(d, m[is_delete ? KEYS : NEW_IMAGE].text))
		return NULL;
	if (d->to[-2] == '{')
		return json_scan_fail(&d->scan, record, "the change has no attributes");
	d->to[-1] = ',';
	if (!is_event)
		m[SEQUENCE] = find_write_time(&d->scan, m[METADATA].text);
	if (!add_sequence(d, record, m[SEQUENCE]))
		return NULL;
	d->to = stpcpy(stpcpy(d->to, "\"" DELETED_COLUMN "\":"), is_delete ? "true}" : "false}");
	return end;
}

static const char *convert_hive(struct item_decoder *d, const char *at)
{
	for (char separator = '{';; separator = ',', at++) {
		*d->to++ = separator;
		char *name = d->to++;

		for (*name = '"'; (unsigned char)*at >= ' '; at++)
			d->to = put_json_byte(d->to, *at);
		if (*at != HIVE_COLON)
			return json_scan_fail(&d->scan, at, "expected the byte 0x03 after a name");
		d->to = stpcpy(d->to, "\":");
		at = decode_attribute(d, at + 1,
				      (struct json_span){name, (size_t)(d->to - 1 - name)});
		if (!at)
			return NULL;
		if (*at != HIVE_COMMA)
			break;
	}
	*d->to++ = '}';
	return *at == '\r' || *at == '\n' ? at
					  : json_scan_fail(&d->scan, at, "expected the byte 0x02");
}

static const char *convert_record(struct item_decoder *d, enum input_format input_format,
				  const char *at, struct buf *out)
{
	size_t start = out->length;

	/* Reserving for the worst case costs only address space until it is written. */
	d->to = buf_reserve(out,
			    JSON_ESCAPE_MAX_SIZE * (size_t)(d->scan.end - at) + ADDED_BUFFER_SIZE);
	if (input_format == INPUT_HIVE)
		at = convert_hive(d, at);
	else if (*at != '{')
		at = json_scan_fail(&d->scan, at, "a record must be a JSON object");
	else if (input_format == INPUT_ITEMS)
		at = decode_item(d, at);
	else if (input_format == INPUT_EXPORT)
		at = convert_export(d, at);
	else
		at = convert_change(d, at, input_format == INPUT_STREAMS);
	if (!at)
		return NULL;
	*d->to = '\n';
	buf_advance_to(out, d->to + 1);
	record_escape_marker(out, start);
	return at;
}

int input_format_convert_block(struct item_decoder *d, enum input_format input_format,
			       const struct lines *block, struct buf *out, size_t *count,
			       struct error *err)
{
	const char *at = block->text.data;

	if (records_check_utf8(at, block->text.length, block->line, err) < 0)
		return -1;
	d->scan = lines_start_scan(block);
	while (at && (at = records_skip_separators(&d->scan, at)) < d->scan.end) {
		at = convert_record(d, input_format, at, out);
		++*count;
	}
	if (at)
		return 0;
	if (d->path.length && d->scan.error_message != json_too_deep_message) {
		d->scratch.length = 0;
		buf_printf(&d->scratch, "%s: %s", buf_get_text(&d->path), d->scan.error_message);
		d->scan.error_message = buf_get_text(&d->scratch);
	}
	records_reject(&d->scan, block->text.data, block->line, err);
	return error_add_hint(err, "the input was read as --layout %s",
			      input_format_names[input_format]);
}

enum input_format input_format_from_header(const char *format)
{
	if (!format || !text_starts_with(format, FORMAT_TYPED))
		return INPUT_AUTO;
	for (size_t i = 0; i < ARRAY_LENGTH(input_format_names); i++)
		if (strcmp(format + strlen(FORMAT_TYPED), input_format_names[i]) == 0)
			return (enum input_format)i;
	return INPUT_AUTO;
}

static bool is_valid_record(const struct lines *block, const char *record,
			    enum input_format input_format)
{
	struct item_decoder d = {.scan = lines_start_scan(block)};
	struct buf out = {0};
	bool is_valid = convert_record(&d, input_format, record, &out) != NULL;

	decoder_release(&d);
	buf_release(&out);
	return is_valid;
}

/* Attributes may have the very names that the input formats use. But no object is both a valid item
 * and a valid typed value, so a record that reads as a bare item is one. */
enum input_format input_format_detect(const struct lines *block)
{
	struct json_scan s = lines_start_scan(block);
	const char *record = records_skip_separators(&s, block->text.data);
	struct json_span m[MEMBER_COUNT] = {0};

	if (*record != '{' && record[strcspn(record, "\3\n")] == HIVE_COLON)
		return INPUT_HIVE;
	if (!find_members(&s, record, m) || is_valid_record(block, record, INPUT_ITEMS))
		return INPUT_ITEMS;
	if (m[EVENT_NAME].text && m[DYNAMODB].text)
		return INPUT_STREAMS;
	if (m[KEYS].text && m[METADATA].text)
		return INPUT_INCREMENTAL;
	return m[ITEM].text ? INPUT_EXPORT : INPUT_ITEMS;
}

void input_format_find_key(const struct lines *block, enum input_format input_format,
			   struct schema *schema)
{
	struct json_scan s = lines_start_scan(block);
	const char *record = records_skip_separators(&s, block->text.data), *name;
	struct json_span m[MEMBER_COUNT] = {0};
	json_t *value;

	if (!is_valid_record(block, record, input_format) || !find_members(&s, record, m))
		return;
	json_t *keys = json_loadb(m[KEYS].text, m[KEYS].length, JSON_ALLOW_NUL, NULL);
	json_object_foreach(keys, name, value)
		documents_add_key(schema, name, json_object_iter_key(json_object_iter(value)));
	json_decref(keys);
}
