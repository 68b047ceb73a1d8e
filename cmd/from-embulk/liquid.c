#include "liquid.h"

#include "base/io.h"
#include "base/text.h"
#include "base/utf8.h"
#include "expression.h"

#include <ctype.h>

#define MAX_DEPTH 50
#define WHITESPACE " \t\r\n"

struct liquid_template {
	const char *path, *text, *at;
	const char *tag; /* where the latest one starts */
	const char *directory;
	int depth;
	struct expression e; /* over the latest tag */
	struct buf *out;
};

static int render_file(struct liquid_template *t);
static int render_block(struct liquid_template *t, bool is_active, const char **closing_tag);

static bool is_equal(const char *word, const char *expected)
{
	return strcmp(word, expected) == 0;
}

static const char *read_text(const char *path, struct deferred_pool *pool, struct error *err)
{
	struct buf file = {0};
	const char *text = NULL;

	if (io_read_file(path, &file, MAX_TEMPLATE_SIZE, err) == 0) {
		text = buf_get_text(&file);
		if (strlen(text) < file.length ||
		    utf8_get_valid_length(text, file.length) < file.length) {
			error_set(err, ERR_FAILED, "'%s' is not UTF-8; save it as that", path);
			text = NULL;
		} else {
			text = pool_replace_text(pool, text + get_bom_length(text, file.length),
						 "\r\n", "\n");
		}
	}
	buf_release(&file);
	return text;
}

static void set_variable(struct liquid_template *t, const char *name, const char *value)
{
	json_object_set_new(t->e.variables, name, value ? json_string_nocheck(value) : json_null());
}

/* Copies text, then reads a tag. Returns '{' or '%' for its kind, 0 at the end, or -1. */
static int read_tag(struct liquid_template *t, bool is_active)
{
	const char *start = t->at;

	while (*(start = strchrnul(start, '{')) && start[1] != '{' && start[1] != '%')
		start++;
	const char *text_end = t->tag = start;
	bool trims = *start && start[2] == '-';
	while (trims && text_end > t->at && isspace((unsigned char)text_end[-1]))
		text_end--;
	if (is_active)
		buf_add(t->out, t->at, (size_t)(text_end - t->at));
	if (!*start)
		return 0;
	const char *inside = start + 2 + trims,
		   *end = strstr(inside, start[1] == '{' ? "}}" : "%}");
	if (!end)
		return error_set(t->e.err, ERR_FAILED, "this tag is never closed");
	trims = end > inside && end[-1] == '-';
	t->e.at = pool_copy_text(t->e.pool, inside, (size_t)(end - inside) - trims);
	t->at = end + 2 + (trims ? strspn(end + 2, WHITESPACE) : 0);
	if (t->out->length > MAX_TEMPLATE_SIZE || t->e.pool->bytes > 32 * MAX_TEMPLATE_SIZE)
		return error_set(t->e.err, ERR_FAILED,
				 "the template's output exceeds the size limit");
	return start[1];
}

static int require_closing_tag(struct liquid_template *t, const char *opening_tag,
			       const char *closing_tag)
{
	if (strncmp(closing_tag, "end", 3) == 0 && is_equal(closing_tag + 3, opening_tag))
		return 0;
	return error_set(t->e.err, ERR_FAILED, "'%s' lacks its 'end%s'", opening_tag, opening_tag);
}

/* The body of `raw` or `comment`, in which tags mean nothing. */
static int render_verbatim(struct liquid_template *t, const char *name, bool is_active)
{
	const char *closing_tag = pool_printf(t->e.pool, "end%s", name), *body = t->at;

	for (const char *tag = body; (tag = strstr(tag, "{%")); tag += 2) {
		if (!text_starts_with(tag + 2 + strspn(tag + 2, WHITESPACE "-"), closing_tag))
			continue;
		if (is_active)
			buf_add(t->out, body, (size_t)(tag - body));
		t->at = tag;
		return read_tag(t, false) < 0 ? -1 : 0;
	}
	return require_closing_tag(t, name, "");
}

static int render_if(struct liquid_template *t, const char *name, bool is_active)
{
	const char *branch = name;

	do {
		bool is_satisfied = true;

		if (is_active && !is_equal(branch, "else") &&
		    expression_evaluate_condition(&t->e, &is_satisfied) < 0)
			return -1;
		is_satisfied ^= is_equal(branch, "unless");
		if (render_block(t, is_active && is_satisfied, &branch) < 0)
			return -1;
		is_active &= !is_satisfied;
	} while (is_equal(branch, "elsif") || is_equal(branch, "else"));
	return require_closing_tag(t, name, branch);
}

static int render_case(struct liquid_template *t, bool is_active)
{
	const char *subject = NULL, *branch, *value;

	if (is_active && expression_read_value(&t->e, &subject) < 0)
		return -1;
	subject = deferred_resolve_text(t->e.pool, subject);
	if (render_block(t, false, &branch) < 0)
		return -1;
	for (bool has_matched = false; is_equal(branch, "when") || is_equal(branch, "else");) {
		bool is_satisfied = is_equal(branch, "else") && !has_matched;

		for (bool more = is_active && is_equal(branch, "when"); more;
		     more = expression_skip_symbol(&t->e, ",") ||
			    expression_skip_symbol(&t->e, "or")) {
			if (expression_read_value(&t->e, &value) < 0)
				return -1;
			value = deferred_resolve_text(t->e.pool, value);
			is_satisfied |=
				subject && value ? is_equal(subject, value) : subject == value;
		}
		has_matched |= is_satisfied;
		if (render_block(t, is_active && is_satisfied, &branch) < 0)
			return -1;
	}
	return require_closing_tag(t, "case", branch);
}

static int render_capture(struct liquid_template *t, bool is_active)
{
	const char *name = expression_read_name(&t->e), *closing_tag;
	size_t start = t->out->length;

	if (render_block(t, is_active, &closing_tag) < 0)
		return -1;
	if (is_active)
		set_variable(t, name, buf_get_text(t->out) + start);
	t->out->length = start;
	return require_closing_tag(t, "capture", closing_tag);
}

static int render_assign(struct liquid_template *t)
{
	const char *name = expression_read_name(&t->e), *value;

	if (!expression_skip_symbol(&t->e, "="))
		return error_set(t->e.err, ERR_FAILED,
				 "use the syntax {%% assign NAME = VALUE %%}");
	if (expression_apply_filters(&t->e, &value) < 0)
		return -1;
	set_variable(t, name, value);
	return 0;
}

/* Sets an include's parameters, and notes in `shadowed` what their names meant before. */
static int set_parameters(struct liquid_template *t, const char *own_name, json_t *shadowed)
{
	while (expression_skip_symbol(&t->e, ",") || *t->e.at) {
		const char *name = expression_read_name(&t->e), *value;

		if (!expression_skip_symbol(&t->e, ":")) {
			if (!is_equal(name, "with"))
				return error_set(t->e.err, ERR_FAILED,
						 "write an include's parameters as NAME: VALUE");
			name = own_name;
		}
		if (expression_read_value(&t->e, &value) < 0)
			return -1;
		json_t *before = json_object_get(t->e.variables, name);
		json_object_set(shadowed, name, before ? before : json_null());
		set_variable(t, name, value);
	}
	return 0;
}

/* 'a/b' is a/_b.yml.liquid, from the directory of the config however deep the include is. */
static int render_include(struct liquid_template *t)
{
	struct liquid_template inner = *t;
	const char *name;

	if (expression_read_value(&t->e, &name) < 0)
		return -1;
	if (!name || deferred_has_placeholder(name))
		return error_set(t->e.err, ERR_FAILED, "the name of an include must be fixed text");
	const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
	inner.path = pool_printf(t->e.pool, "%s%.*s_%s.yml.liquid", t->directory,
				 (int)(base - name), name, base);
	if (!(inner.text = read_text(inner.path, t->e.pool, t->e.err)))
		return -1;
	json_t *shadowed = json_object();
	int rc = set_parameters(t, base, shadowed) < 0 ? -1 : render_file(&inner);
	json_object_update(t->e.variables, shadowed);
	json_decref(shadowed);
	return rc;
}

static int render_output(struct liquid_template *t)
{
	const char *value;

	if (expression_apply_filters(&t->e, &value) < 0)
		return -1;
	buf_add_text(t->out, value ? value : "");
	return 0;
}

static int render_tag(struct liquid_template *t, const char *name, bool is_active)
{
	if (is_equal(name, "if") || is_equal(name, "unless"))
		return render_if(t, name, is_active);
	if (is_equal(name, "case"))
		return render_case(t, is_active);
	if (is_equal(name, "capture"))
		return render_capture(t, is_active);
	if (is_equal(name, "raw") || is_equal(name, "comment"))
		return render_verbatim(t, name, is_active && is_equal(name, "raw"));
	if (is_equal(name, "assign"))
		return is_active ? render_assign(t) : 0;
	if (is_equal(name, "include"))
		return is_active ? render_include(t) : 0;
	error_set(t->e.err, ERR_FAILED, "cannot translate the Liquid tag '%s'", name);
	return error_add_hint(t->e.err, "replace the tag by its output");
}

/* Renders up to a tag that ends a block or a branch, and gives its name; "" at the end of the file.
 */
static int render_block(struct liquid_template *t, bool is_active, const char **closing_tag)
{
	int kind;

	*closing_tag = "";
	if (++t->depth > MAX_DEPTH)
		return error_set(t->e.err, ERR_FAILED, "tags or includes nest too deeply");
	while ((kind = read_tag(t, is_active)) > 0) {
		const char *name = kind == '%' ? expression_read_name(&t->e) : NULL;

		if (name && (strncmp(name, "end", 3) == 0 || is_equal(name, "else") ||
			     is_equal(name, "elsif") || is_equal(name, "when"))) {
			*closing_tag = name;
			break;
		}
		if (name ? render_tag(t, name, is_active) < 0 : is_active && render_output(t) < 0)
			return -1;
	}
	t->depth--;
	return kind < 0 ? -1 : 0;
}

static int render_file(struct liquid_template *t)
{
	const char *closing_tag;
	int line = 1, depth = t->depth;

	t->at = t->tag = t->text;
	if (render_block(t, true, &closing_tag) == 0) {
		if (!*closing_tag)
			return 0;
		error_set(t->e.err, ERR_FAILED, "'%s' belongs to no block", closing_tag);
	}
	for (const char *c = t->text; c < t->tag; c++)
		line += *c == '\n';
	/* An include of itself would otherwise truncate the cause. */
	return depth > 5 ? -1 : error_wrap(t->e.err, "%s:%d", t->path, line);
}

int liquid_render(const char *path, const char *text, struct deferred_pool *pool, struct buf *out,
		  struct error *err)
{
	const char *slash = strrchr(path, '/');
	struct liquid_template t = {
		.path = path,
		.text = text,
		.directory = pool_copy_text(pool, path, slash ? (size_t)(slash - path) + 1 : 0),
		.e = {.at = "", .variables = json_object(), .pool = pool, .err = err},
		.out = out,
	};
	int rc = render_file(&t);

	json_decref(t.e.variables);
	return rc;
}

int liquid_read(const char *path, struct deferred_pool *pool, struct buf *out, struct error *err)
{
	const char *text = read_text(path, pool, err), *extension = strrchr(path, '.');

	if (!text)
		return -1;
	if (extension && is_equal(extension, ".liquid"))
		return liquid_render(path, text, pool, out, err);
	buf_add_text(out, text);
	return 0;
}
