#include "deferred_value.h"

#include "base/memory.h"
#include "http/url.h"

#include <ctype.h>
#include <inttypes.h>

/* U+FDD0, which Unicode sets aside for a program's own use, and which YAML lets through. */
#define DELIMITER "\xef\xb7\x90"
#define DELIMITER_LENGTH (sizeof(DELIMITER) - 1)
#define SHELL_SAFE_CHARACTERS                                                                      \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"

const char *pool_copy_text(struct deferred_pool *pool, const char *text, size_t length)
{
	char *copy = xstrndup(length ? text : "", length);

	list_append(&pool->strings, copy);
	free(copy);
	pool->bytes += length + 1;
	return pool->strings.items[pool->strings.count - 1];
}

static const char *move_to_pool(struct deferred_pool *pool, struct buf *b)
{
	const char *copy = pool_copy_text(pool, b->data, b->length);

	buf_release(b);
	return copy;
}

const char *pool_printf(struct deferred_pool *pool, const char *format, ...)
{
	struct buf text = {0};
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	return move_to_pool(pool, &text);
}

const char *deferred_add_placeholder(struct deferred_pool *pool, struct deferred_value value)
{
	pool->values = xreallocarray(pool->values, pool->count + 1, sizeof(value));
	pool->values[pool->count] = value;
	return pool_printf(pool, DELIMITER "%zu" DELIMITER, pool->count++);
}

/* Moves `*at` past one placeholder, which it returns, or else past a run of other text. */
static struct deferred_value *read_segment(const struct deferred_pool *pool, const char **at)
{
	if (strncmp(*at, DELIMITER, DELIMITER_LENGTH) == 0 &&
	    isdigit((unsigned char)(*at)[DELIMITER_LENGTH])) {
		char *end;
		size_t index = strtoul(*at + DELIMITER_LENGTH, &end, 10);

		if (index < pool->count && strncmp(end, DELIMITER, DELIMITER_LENGTH) == 0) {
			*at = end + DELIMITER_LENGTH;
			return &pool->values[index];
		}
	}
	do
		++*at;
	while (**at && strncmp(*at, DELIMITER, DELIMITER_LENGTH) != 0);
	return NULL;
}

const struct deferred_value *deferred_find_value(const struct deferred_pool *pool, const char *text)
{
	const struct deferred_value *value = text && *text ? read_segment(pool, &text) : NULL;

	return value && !*text ? value : NULL;
}

bool deferred_has_placeholder(const char *text)
{
	return strstr(text, DELIMITER) != NULL;
}

bool deferred_is_format_portable(const char *format)
{
	for (const char *c = format; (c = strchr(c, '%')); c++) {
		c += c[1] == '-' ? 2 : 1;
		if (!*c || !strchr("YymdeHIMSjFTsuwUWVGzabAB%", *c))
			return false;
	}
	return !deferred_has_placeholder(format);
}

static const char *get_current_value(struct deferred_pool *pool, const struct deferred_value *value)
{
	if (!value->variable)
		return DELIMITER; /* the clock has no one value, so it equals nothing */
	if (!list_has(&pool->resolved_variables, value->variable))
		list_append(&pool->resolved_variables, value->variable);
	const char *text = getenv(value->variable);
	return value->fallback && (!text || !*text) ? value->fallback : text;
}

const char *deferred_resolve_text(struct deferred_pool *pool, const char *text)
{
	struct buf out = {0};

	if (!text || !deferred_has_placeholder(text))
		return text;
	if (deferred_find_value(pool, text))
		return get_current_value(pool, deferred_find_value(pool, text));
	for (const char *start = text; *text; start = text) {
		const struct deferred_value *value = read_segment(pool, &text);

		if (!value)
			buf_add(&out, start, (size_t)(text - start));
		else if (get_current_value(pool, value))
			buf_add_text(&out, get_current_value(pool, value));
	}
	return move_to_pool(pool, &out);
}

static const char *quote_text(struct deferred_pool *pool, const char *text)
{
	if (*text && !text[strspn(text, SHELL_SAFE_CHARACTERS)])
		return text;
	/* SQL is full of single quotes, and easier to read between double ones. */
	if (strchr(text, '\'') && !strpbrk(text, "\"$`\\!"))
		return pool_printf(pool, "\"%s\"", text);
	return pool_printf(pool, "'%s'", pool_replace_text(pool, text, "'", "'\\''"));
}

static void define_clock(struct deferred_pool *pool, const char *name,
			 const struct deferred_value *value)
{
	const char *zone = pool->zone;

	/* TZ counts hours to the west. */
	if (*zone == '+' || *zone == '-')
		zone = pool_printf(pool, "UTC%c%.2s:%s", *zone == '+' ? '-' : '+', zone + 1,
				   strlen(zone) > 3 ? zone + strlen(zone) - 2 : "00");
	buf_printf(&pool->definitions, "%s=$(LC_ALL=C TZ=%s date ", name, quote_text(pool, zone));
	if (value->shift)
		buf_printf(&pool->definitions, "-d '%+" PRId64 " seconds' ", value->shift);
	buf_printf(&pool->definitions, "%s)\n",
		   quote_text(pool, pool_printf(pool, "+%s", value->format)));
}

static const char *define_shell_variable(struct deferred_pool *pool, struct deferred_value *value)
{
	if (value->variable && !value->fallback) {
		/* Inside the pipeline, a missing variable would stop only one stage. */
		const char *check = pool_printf(pool, ": \"${%s?}\"\n", value->variable);

		if (!strstr(buf_get_text(&pool->definitions), check))
			buf_add_text(&pool->definitions, check);
		return value->variable;
	}
	const char *name = pool_printf(pool, "%s_%td", value->variable ? "value" : "date",
				       value - pool->values + 1);
	if (value->is_defined)
		return name;
	value->is_defined = true;
	if (value->variable)
		buf_printf(&pool->definitions, "%s=${%s:-%s}\n", name, value->variable,
			   quote_text(pool, value->fallback));
	else
		define_clock(pool, name, value);
	return name;
}

const char *deferred_quote_word(struct deferred_pool *pool, const char *text)
{
	struct buf word = {0};

	if (!*text)
		return "''";
	for (const char *start = text; *text; start = text) {
		struct deferred_value *value = read_segment(pool, &text);

		if (value)
			buf_printf(&word, "\"$%s\"", define_shell_variable(pool, value));
		else
			buf_add_text(&word,
				     quote_text(pool, pool_copy_text(pool, start,
								     (size_t)(text - start))));
	}
	return move_to_pool(pool, &word);
}

const char *deferred_escape_url(struct deferred_pool *pool, const char *text)
{
	struct buf out = {0};

	for (const char *start = text; *text; start = text) {
		if (read_segment(pool, &text))
			buf_add(&out, start, (size_t)(text - start));
		else
			url_add_escaped(&out, pool_copy_text(pool, start, (size_t)(text - start)));
	}
	return move_to_pool(pool, &out);
}

const char *pool_replace_text(struct deferred_pool *pool, const char *text, const char *from,
			      const char *to)
{
	struct buf out = {0};

	for (const char *found; *from && (found = strstr(text, from));) {
		buf_add(&out, text, (size_t)(found - text));
		buf_add_text(&out, to);
		text = found + strlen(from);
	}
	buf_add_text(&out, text);
	return move_to_pool(pool, &out);
}

void pool_release(struct deferred_pool *pool)
{
	free(pool->values);
	buf_release(&pool->definitions);
	list_release(&pool->resolved_variables);
	list_release(&pool->strings);
}
