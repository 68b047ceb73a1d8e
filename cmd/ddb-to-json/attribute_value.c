#include "attribute_value.h"

#include "format/json/documents.h"
#include "format/text_conversion.h"
#include "protocol/schema.h"

#include <strings.h>

enum type_tag {
	TAG_NONE,
	TAG_S,
	TAG_N,
	TAG_B,
	TAG_M,
	TAG_L,
	TAG_BOOL,
	TAG_NULL,
	TAG_SS,
	TAG_NS,
	TAG_BS
};

/* Where a value is being read and written. Passed by value, so that it stays in registers.
 * `at` is NULL after a failure. */
struct copy_position {
	const char *at;
	char *to;
};

COLD static struct copy_position fail_at(struct item_decoder *d, const char *at,
					 const char *problem)
{
	return (struct copy_position){json_scan_fail(&d->scan, at, problem), NULL};
}

/* The path is built from its end, as the failure unwinds. */
COLD static struct copy_position prepend_error_path(struct item_decoder *d, struct json_span name,
						    size_t index)
{
	struct buf path = {0};

	if (name.text)
		buf_printf(&path, ".%.*s", (int)name.length - 2, name.text + 1);
	else
		buf_printf(&path, "[%zu]", index);
	buf_add(&path, d->path.data, d->path.length);
	buf_release(&d->path);
	d->path = path;
	return (struct copy_position){0};
}

static ALWAYS_INLINE struct copy_position copy_up_to(struct copy_position p, const char *end)
{
	size_t length = (size_t)(end - p.at), done = 0;

	do
		vector_store(p.to + done, vector_load(p.at + done));
	while ((done += VECTOR_SIZE) < length);
	return (struct copy_position){end, p.to + length};
}

static ALWAYS_INLINE struct copy_position copy_string(struct item_decoder *d,
						      struct copy_position p)
{
	uint32_t stops;

	if (unlikely(*p.at != '"'))
		return fail_at(d, p.at, "expected a string");
	*p.to++ = *p.at++;
	for (;; p.at += VECTOR_SIZE, p.to += VECTOR_SIZE) {
		bytes16 v = vector_load(p.at);

		vector_store(p.to, v);
		if ((stops = json_find_string_stops(v)))
			break;
	}
	p.at += __builtin_ctz(stops);
	p.to += __builtin_ctz(stops);
	if (unlikely(*p.at != '"')) {
		const char *end = json_skip_string_rest(&d->scan, p.at);

		return end ? copy_up_to(p, end) : (struct copy_position){0};
	}
	*p.to++ = *p.at++;
	return p;
}

/* Unescapes a string into `scratch`. */
static const char *read_string(struct item_decoder *d, const char *at)
{
	if (*at != '"')
		return json_scan_fail(&d->scan, at, "expected a string");
	const char *end = json_skip_string(&d->scan, at);
	d->scratch.length = 0;
	if (end && !buf_add_json_unescaped(&d->scratch, (struct json_span){at, (size_t)(end - at)}))
		return json_scan_fail(&d->scan, at, "half of a surrogate pair");
	return end;
}

/* DynamoDB also takes "+1", "007", ".5" and "1.", which JSON does not. */
static struct copy_position normalize_number(struct item_decoder *d, struct copy_position p)
{
	const char *end = read_string(d, p.at), *text = buf_get_text(&d->scratch);

	if (!end)
		return (struct copy_position){0};
	if (!decimal_parse(&d->number, text, d->scratch.length))
		return fail_at(d, p.at, "not a number");
	if (*text == '-')
		*p.to++ = '-';
	text += strspn(text, "+-");
	text += strspn(text, "0");
	if (*text < '1' || *text > '9')
		*p.to++ = '0';
	for (; *text; text++)
		if (*text != '.' || (text[1] >= '0' && text[1] <= '9'))
			*p.to++ = *text;
	return (struct copy_position){end, p.to};
}

static ALWAYS_INLINE struct copy_position copy_number(struct item_decoder *d,
						      struct copy_position p)
{
	const char *end = *p.at == '"' ? json_skip_number(&d->scan, p.at + 1) : NULL;

	if (unlikely(!end || *end != '"'))
		return normalize_number(d, p);
	p.at++;
	return (struct copy_position){end + 1, copy_up_to(p, end).to};
}

static struct copy_position copy_binary(struct item_decoder *d, struct copy_position p)
{
	const char *end = read_string(d, p.at);

	if (!end)
		return (struct copy_position){0};
	if (!is_base64(d->scratch.data, d->scratch.length))
		return fail_at(d, p.at, "not base64");
	*p.to = '"';
	p.to = mempcpy(p.to + 1, d->scratch.data, d->scratch.length);
	*p.to = '"';
	return (struct copy_position){end, p.to + 1};
}

/* In any case, since Data Pipeline lowers the first letter. */
static enum type_tag find_long_tag(struct json_span name)
{
	static const struct {
		const char *name;
		size_t length;
		enum type_tag tag;
	} tags[] = {{"bool", 4, TAG_BOOL}, {"null", 4, TAG_NULL}, {"ss", 2, TAG_SS},
		    {"ns", 2, TAG_NS},	   {"bs", 2, TAG_BS},	  {"nullvalue", 9, TAG_NULL}};

	for (size_t i = 0; i < ARRAY_LENGTH(tags); i++)
		if (name.length == tags[i].length + 2 && (name.text[1] | 0x20) == *tags[i].name &&
		    strncasecmp(name.text + 1, tags[i].name, tags[i].length) == 0)
			return tags[i].tag;
	return TAG_NONE;
}

/* From a typed value's brace to its payload. */
static ALWAYS_INLINE const char *parse_tag(struct item_decoder *d, const char *at,
					   enum type_tag *tag)
{
	static const uint8_t letters[256] = {
		['S'] = TAG_S, ['N'] = TAG_N, ['B'] = TAG_B, ['M'] = TAG_M, ['L'] = TAG_L,
		['s'] = TAG_S, ['n'] = TAG_N, ['b'] = TAG_B, ['m'] = TAG_M, ['l'] = TAG_L,
	};
	struct json_span name;

	if (!memcmp(at, "{\"", 2) && (*tag = letters[(uint8_t)at[2]]) && !memcmp(at + 3, "\":", 2))
		return json_skip_whitespace(&d->scan, at + 5);
	if (*at != '{')
		return json_scan_fail(&d->scan, at,
				      "expected a typed value such as {\"S\":\"text\"}");
	if (!(at = json_read_name(&d->scan, json_skip_whitespace(&d->scan, at + 1), &name)))
		return NULL;
	*tag = name.length == 3 ? letters[(uint8_t)name.text[1]] : find_long_tag(name);
	return *tag ? at : json_scan_fail(&d->scan, name.text, "unknown type descriptor");
}

static struct copy_position copy_map(struct item_decoder *d, struct copy_position p, int depth);
static struct copy_position copy_list(struct item_decoder *d, struct copy_position p,
				      enum type_tag element_tag, int depth);

static ALWAYS_INLINE struct copy_position
copy_payload(struct item_decoder *d, struct copy_position p, enum type_tag tag, int depth)
{
	bool is_true;

	if (tag == TAG_S)
		return copy_string(d, p);
	if (tag == TAG_N)
		return copy_number(d, p);
	if (tag == TAG_M)
		return copy_map(d, p, depth);
	if (tag == TAG_B)
		return copy_binary(d, p);
	if (tag != TAG_BOOL && tag != TAG_NULL)
		return copy_list(d, p, tag == TAG_L ? TAG_NONE : tag - TAG_SS + TAG_S, depth);
	is_true = memcmp(p.at, "true", 4) == 0;
	if (tag == TAG_NULL)
		return is_true ? (struct copy_position){p.at + 4, mempcpy(p.to, "null", 4)}
			       : fail_at(d, p.at, "expected true");
	if (!is_true && memcmp(p.at, "false", 5) != 0)
		return fail_at(d, p.at, "expected true or false");
	return copy_up_to(p, p.at + 5 - is_true);
}

static ALWAYS_INLINE struct copy_position
copy_typed_value(struct item_decoder *d, struct copy_position p, enum type_tag *tag, int depth)
{
	if (unlikely(!(p.at = parse_tag(d, p.at, tag))))
		return p;
	p = copy_payload(d, p, *tag, depth);
	if (unlikely(!p.at))
		return p;
	if (unlikely(*p.at != '}') && *(p.at = json_skip_whitespace(&d->scan, p.at)) != '}')
		return fail_at(d, p.at, "expected '}' after one type descriptor");
	p.at++;
	return p;
}

void counter_add(json_t *counters, const char *name, int64_t amount)
{
	json_t *counter = json_object_get(counters, name);

	if (counter)
		json_integer_set(counter, json_integer_value(counter) + amount);
	else if (json_object_size(counters) < SCHEMA_MAX_COLUMNS)
		json_object_set_new(counters, name, json_integer(amount));
}

static void count_binary(struct item_decoder *d, struct json_span name, enum type_tag tag)
{
	if (!d->binary_counters || (tag != TAG_B && tag != TAG_BS) || name.length > KIB)
		return;
	d->scratch.length = 0;
	buf_add_text(&d->scratch, tag == TAG_B ? COUNTER_BINARY : COUNTER_BINARY_SET);
	if (buf_add_json_unescaped(&d->scratch, name))
		counter_add(d->binary_counters, buf_get_text(&d->scratch), 1);
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): `to` is NULL only where `at` is */

/* A set has bare payloads of one type; a list, for TAG_NONE, has typed values. */
static struct copy_position copy_list(struct item_decoder *d, struct copy_position p,
				      enum type_tag element_tag, int depth)
{
	enum type_tag tag = TAG_NONE;
	bool more;

	if (unlikely(*p.at != '[' || depth >= JSON_MAX_DEPTH))
		return fail_at(d, p.at, *p.at == '[' ? json_too_deep_message : "expected an array");
	*p.to++ = '[';
	p.at = json_enter(&d->scan, p.at, ']', &more);
	for (size_t index = 0; more; index++) {
		p = element_tag ? copy_payload(d, p, element_tag, depth)
				: copy_typed_value(d, p, &tag, depth + 1);
		if (unlikely(!p.at))
			return prepend_error_path(d, (struct json_span){0}, index);
		p.at = json_advance(&d->scan, p.at, ']', &more);
		*p.to = ',';
		p.to += more;
	}
	*p.to++ = ']';
	return p;
}

/* The item itself has a depth of -1. */
static struct copy_position copy_map(struct item_decoder *d, struct copy_position p, int depth)
{
	enum type_tag tag = TAG_NONE;
	bool more;

	if (unlikely(*p.at != '{' || depth >= JSON_MAX_DEPTH))
		return fail_at(d, p.at,
			       *p.at == '{' ? json_too_deep_message : "expected an object");
	*p.to++ = '{';
	for (p.at = json_enter(&d->scan, p.at, '}', &more); more;) {
		struct json_span name = {.text = p.at};

		p = copy_string(d, p);
		if (unlikely(!p.at))
			return p;
		name.length = (size_t)(p.at - name.text);
		if (unlikely(*p.at != ':') && *(p.at = json_skip_whitespace(&d->scan, p.at)) != ':')
			return fail_at(d, p.at, "expected ':'");
		*p.to++ = ':';
		p.at = json_skip_whitespace(&d->scan, p.at + 1);
		p = copy_typed_value(d, p, &tag, depth + 1);
		if (unlikely(!p.at))
			return prepend_error_path(d, name, 0);
		if (unlikely(tag == TAG_B || tag == TAG_BS) && depth < 0)
			count_binary(d, name, tag);
		p.at = json_advance(&d->scan, p.at, '}', &more);
		*p.to = ',';
		p.to += more;
	}
	*p.to++ = '}';
	return p;
}

/* NOLINTEND(clang-analyzer-core.NullDereference) */

const char *decode_item(struct item_decoder *d, const char *at)
{
	struct copy_position p = copy_map(d, (struct copy_position){at, d->to}, -1);

	d->to = p.to;
	return p.at;
}

const char *decode_attribute(struct item_decoder *d, const char *at, struct json_span name)
{
	enum type_tag tag = TAG_NONE;
	struct copy_position p = copy_typed_value(d, (struct copy_position){at, d->to}, &tag, 0);

	if (!p.at)
		return prepend_error_path(d, name, 0).at;
	count_binary(d, name, tag);
	d->to = p.to;
	return p.at;
}

void decoder_release(struct item_decoder *d)
{
	buf_release(&d->path);
	buf_release(&d->scratch);
	buf_release(&d->number.digits);
	json_decref(d->binary_counters);
}
