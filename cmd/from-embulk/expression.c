#include "expression.h"

#include "base/number.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

bool expression_skip_symbol(struct expression *e, const char *symbol)
{
	e->at += strspn(e->at, " \t\r\n");
	if (!text_starts_with(e->at, symbol))
		return false;
	e->at += strlen(symbol);
	return true;
}

const char *expression_read_name(struct expression *e)
{
	expression_skip_symbol(e, "");
	size_t length = strspn(e->at, LETTERS DIGITS "-");
	e->at += length;
	return pool_copy_text(e->pool, e->at - length, length);
}

static int reject_expression(struct expression *e, const char *reason)
{
	return error_set(e->err, ERR_FAILED, "%s", reason);
}

static int require_end(struct expression *e)
{
	expression_skip_symbol(e, "");
	return *e->at ? reject_expression(e, "cannot understand this Liquid expression") : 0;
}

/* Returns false, with nothing read, unless a complete string comes next. */
static bool read_string(struct expression *e, const char **value)
{
	expression_skip_symbol(e, "");
	const char *end = *e->at == '\'' || *e->at == '"' ? strchr(e->at + 1, *e->at) : NULL;
	if (!end)
		return false;
	*value = pool_copy_text(e->pool, e->at + 1, (size_t)(end - e->at - 1));
	e->at = end + 1;
	return true;
}

static int read_environment(struct expression *e, const char **value)
{
	const char *name = "";

	if (expression_skip_symbol(e, "."))
		name = expression_read_name(e);
	else if (!expression_skip_symbol(e, "[") || !read_string(e, &name) ||
		 !expression_skip_symbol(e, "]"))
		return reject_expression(e, "write a variable as env.NAME or env['NAME']");
	if (!strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS)])
		return reject_expression(e, "the shell cannot read a variable with such a name");
	*value = deferred_add_placeholder(e->pool, (struct deferred_value){.variable = name});
	return 0;
}

int expression_read_value(struct expression *e, const char **value)
{
	if (read_string(e, value))
		return 0;
	const char *name = expression_read_name(e);
	if (!*name)
		return reject_expression(e, "a value is missing, or lacks its closing quote");
	if (strcmp(name, "env") == 0)
		return read_environment(e, value);
	if (!name[strspn(name, DIGITS "-")] || !strcmp(name, "true") || !strcmp(name, "false"))
		*value = name;
	else if (strcmp(name, "empty") == 0)
		*value = "";
	else
		*value = json_string_value(json_object_get(e->variables, name));
	return 0;
}

static bool is_true(const char *value)
{
	return value && strcmp(value, "false") != 0;
}

static bool is_number(const char *text, int64_t *number)
{
	return text && parse_int64(text, strlen(text), number) && *number > INT32_MIN &&
	       *number < INT32_MAX;
}

/* The clock in seconds, which `date: '%s'` gives and arithmetic can shift. */
static const struct deferred_value *find_epoch_seconds(struct expression *e, const char *text)
{
	const struct deferred_value *deferred = deferred_find_value(e->pool, text);

	return deferred && deferred->format && strcmp(deferred->format, "%s") == 0 ? deferred
										   : NULL;
}

static const char *filter_default(struct expression *e, const char *text, const char *fallback)
{
	const struct deferred_value *deferred = deferred_find_value(e->pool, text);

	if (!deferred || !deferred->variable || deferred->fallback)
		return *text && is_true(text) ? text : fallback;
	if (deferred_has_placeholder(fallback))
		return NULL;
	return deferred_add_placeholder(
		e->pool,
		(struct deferred_value){.variable = deferred->variable, .fallback = fallback});
}

static const char *filter_date(struct expression *e, const char *text, const char *format)
{
	const struct deferred_value *seconds = find_epoch_seconds(e, text);

	if ((!seconds && strcmp(text, "now") != 0 && strcmp(text, "today") != 0) ||
	    !deferred_is_format_portable(format))
		return NULL;
	return deferred_add_placeholder(
		e->pool,
		(struct deferred_value){.format = format, .shift = seconds ? seconds->shift : 0});
}

static const char *filter_sum(struct expression *e, const char *text, const char *term, int sign)
{
	const struct deferred_value *seconds = find_epoch_seconds(e, text);
	int64_t left, right;

	if (!is_number(term, &right))
		return NULL;
	if (seconds)
		return deferred_add_placeholder(
			e->pool, (struct deferred_value){.format = "%s",
							 .shift = seconds->shift + sign * right});
	return is_number(text, &left) ? pool_printf(e->pool, "%" PRId64, left + sign * right)
				      : NULL;
}

static const char *filter_case(struct expression *e, const char *text, int (*change)(int))
{
	char *changed = (char *)pool_copy_text(e->pool, text, strlen(text));

	for (char *c = changed; *c; c++)
		*c = (char)change((unsigned char)*c);
	return changed;
}

static const char *filter_strip(struct expression *e, const char *text)
{
	char *trimmed = text_copy_trimmed(text);
	const char *copy = pool_printf(e->pool, "%s", trimmed ? trimmed : "");

	free(trimmed);
	return copy;
}

/* Returns NULL if the filter is unknown, or cannot work on this value. */
static const char *apply_filter(struct expression *e, const char *name, const char *text,
				const char *const arguments[2])
{
	int64_t left, right;

	if (strcmp(name, "default") == 0)
		return filter_default(e, text, arguments[0]);
	if (strcmp(name, "append") == 0)
		return pool_printf(e->pool, "%s%s", text, arguments[0]);
	if (strcmp(name, "prepend") == 0)
		return pool_printf(e->pool, "%s%s", arguments[0], text);
	if (strcmp(name, "date") == 0)
		return filter_date(e, text, arguments[0]);
	if (strcmp(name, "plus") == 0 || strcmp(name, "minus") == 0)
		return filter_sum(e, text, arguments[0], *name == 'p' ? 1 : -1);
	if (deferred_has_placeholder(text) || deferred_has_placeholder(arguments[0]))
		return NULL;
	if (strcmp(name, "times") == 0 && is_number(text, &left) && is_number(arguments[0], &right))
		return pool_printf(e->pool, "%" PRId64, left * right);
	if (strcmp(name, "upcase") == 0 || strcmp(name, "downcase") == 0)
		return filter_case(e, text, *name == 'u' ? toupper : tolower);
	if (strcmp(name, "strip") == 0)
		return filter_strip(e, text);
	if ((strcmp(name, "replace") == 0 || strcmp(name, "remove") == 0) &&
	    strlen(text) * strlen(arguments[1]) < MAX_TEMPLATE_SIZE)
		return pool_replace_text(e->pool, text, arguments[0], arguments[1]);
	return NULL;
}

static int read_filter(struct expression *e, const char **value)
{
	const char *name = expression_read_name(e), *arguments[] = {"", ""};

	for (size_t i = 0; i < ARRAY_LENGTH(arguments) && expression_skip_symbol(e, i ? "," : ":");
	     i++) {
		if (expression_read_value(e, &arguments[i]) < 0)
			return -1;
		arguments[i] = arguments[i] ? arguments[i] : "";
	}
	if ((*value = apply_filter(e, name, *value ? *value : "", arguments)))
		return e->pool->bytes > 32 * MAX_TEMPLATE_SIZE
			       ? reject_expression(e,
						   "the filters produce more than 32 MiB of text")
			       : 0;
	error_set(e->err, ERR_FAILED, "cannot translate this use of the filter '%s'", name);
	return error_add_hint(e->err, "compute the value outside, and write it as {{ env.NAME }}");
}

int expression_apply_filters(struct expression *e, const char **value)
{
	if (expression_read_value(e, value) < 0)
		return -1;
	while (expression_skip_symbol(e, "|"))
		if (read_filter(e, value) < 0)
			return -1;
	return require_end(e);
}

static int read_operand(struct expression *e, const char **value)
{
	if (expression_read_value(e, value) < 0)
		return -1;
	*value = deferred_resolve_text(e->pool, *value);
	return *value && deferred_has_placeholder(*value)
		       ? reject_expression(e, "a condition cannot depend on the clock")
		       : 0;
}

static int read_comparison(struct expression *e, bool *is_satisfied)
{
	const char *left = NULL, *right = NULL;

	if (read_operand(e, &left) < 0)
		return -1;
	bool equals = expression_skip_symbol(e, "=="),
	     contains = !equals && expression_skip_symbol(e, "contains");
	if (!equals && !contains && !expression_skip_symbol(e, "!=") &&
	    !expression_skip_symbol(e, "<>")) {
		*is_satisfied = is_true(left);
		return 0;
	}
	if (read_operand(e, &right) < 0)
		return -1;
	if (contains)
		*is_satisfied = left && right && strstr(left, right);
	else if (left && right)
		*is_satisfied = equals == (strcmp(left, right) == 0);
	else
		*is_satisfied = equals == (left == right);
	return 0;
}

/* Liquid groups from the right, so the first comparison that short-circuits gives the result. */
int expression_evaluate_condition(struct expression *e, bool *is_satisfied)
{
	for (;;) {
		if (read_comparison(e, is_satisfied) < 0)
			return -1;
		bool is_or = expression_skip_symbol(e, "or");
		if (!is_or && !expression_skip_symbol(e, "and"))
			return require_end(e);
		if (*is_satisfied == is_or)
			return 0;
	}
}
