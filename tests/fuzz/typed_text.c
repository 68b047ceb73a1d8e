/* Everything that reads one value or option: conversions, times, sizes, names and URLs. */
#include "base/calendar.h"
#include "base/memory.h"
#include "base/number.h"
#include "db/url.h"
#include "extract/cursor.h"
#include "format/text_conversion.h"
#include "protocol/column_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A number's or a time's canonical text must convert to itself. */
static void convert(struct type type, const char *text, size_t length, bool clamp)
{
	struct converter c = {.has_zone = true};
	struct buf once = {0}, twice = {0};
	bool is_text =
		type.kind == TYPE_STRING || type.kind == TYPE_BYTES || type.kind == TYPE_JSON;

	if (!convert_text(&c, &once, type, text, length, clamp) && !is_text &&
	    (convert_text(&c, &twice, type, once.data, once.length, false) ||
	     strcmp(buf_get_text(&once), buf_get_text(&twice)) != 0))
		abort();
	converter_release(&c);
	buf_release(&once);
	buf_release(&twice);
}

static void read_as_option(char *text)
{
	char *name = column_name_map(text), *again = column_name_map(name);
	struct list names = {0};
	struct db_url url = {0};
	struct error err;
	struct type type;
	int64_t span;
	uint64_t size;

	if (strcmp(name, again) != 0)
		abort();
	free(name);
	free(again);
	parse_duration(text, &span);
	parse_size(text, &size);
	type_parse(text, &type);
	cursor_from_text(&(struct cursor){.kind = TYPE_INT64, .unit = 1}, text);
	cursor_from_text(&(struct cursor){.kind = TYPE_DATE, .unit = DAY}, text);
	list_append_names(&names, text);
	list_release(&names);
	if (db_url_parse(&url, text, &err) < 0 && err.kind != ERR_USAGE)
		abort();
	db_url_release(&url);
	db_url_hide_password(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = xstrndup(size ? (const char *)data : "", size);

	for (int clamp = 0; clamp <= 1; clamp++) {
		for (enum type_kind kind = TYPE_BOOL; kind <= TYPE_JSON; kind++)
			convert((struct type){.kind = kind}, (const char *)data, size, clamp);
		convert((struct type){TYPE_DECIMAL, 5, 2}, (const char *)data, size, clamp);
	}
	read_as_option(text);
	free(text);
	return 0;
}
