#include "field_profile.h"

#include "base/memory.h"
#include "base/number.h"
#include "bigquery/cast.h"
#include "format/text_conversion.h"

#define SAFE_INT64_DIGITS 18
#define MAX_SIMPLE_NUMBER_LENGTH 32
#define MAX_NAME_LENGTH (4 * KIB)

int add_column_limit_hint(struct error *err)
{
	return error_add_hint(err,
			      "the limit is %d; if the names are data, keep them in one column: "
			      "ndjson-map -- jq -c '{id, data: del(.id)}'",
			      SCHEMA_MAX_COLUMNS);
}

static inline void update_max(int64_t *max, int64_t value)
{
	*max = value > *max ? value : *max;
}

void type_statistics_merge(struct type_statistics *into, const struct type_statistics *other)
{
	into->kinds |= other->kinds;
	into->has_non_base64 |= other->has_non_base64;
	into->has_json_like_string |= other->has_json_like_string;
	into->value_count += other->value_count;
	into->has_wide_integer |= other->has_wide_integer;
	update_max(&into->integer_digits, other->integer_digits);
	update_max(&into->fraction_digits, other->fraction_digits);
	update_max(&into->significant_digits, other->significant_digits);
}

static struct field_profile *add_member(struct record_profiler *s, struct json_span name,
					uint64_t first_seen)
{
	struct field_profile *m = xcalloc(1, sizeof(*m));

	m->name = xstrdup(buf_get_text(&s->scratch));
	m->first_seen = first_seen;
	m->statistics.has_non_base64 = !s->detects_base64;
	m->index = s->count;
	buf_add(&m->label, name.text, name.length);
	buf_add_char(&m->label, ':');
	if (!s->indexes)
		s->indexes = json_object();
	json_object_set_new_nocheck(s->indexes, m->name, json_integer((json_int_t)m->index));
	s->members = xreallocarray(s->members, s->count + 1, sizeof(struct field_profile *));
	return s->members[s->count++] = m;
}

/* From a name to its value, with the name's member in `found`. */
static const char *find_or_add_field(struct record_profiler *s, const char *at, uint64_t position,
				     struct field_profile **found)
{
	struct json_span name;
	const char *value = json_read_name(&s->scan, at, &name);

	if (!value)
		return NULL;
	s->scratch.length = 0;
	if (name.length > MAX_NAME_LENGTH || !buf_add_json_unescaped(&s->scratch, name) ||
	    strlen(buf_get_text(&s->scratch)) < s->scratch.length)
		return json_scan_fail(&s->scan, at, "a name is over 4 KiB, or is not text");
	const json_t *index = json_object_get(s->indexes, s->scratch.data);
	s->has_too_many_fields = !index && s->count == SCHEMA_MAX_COLUMNS;
	if (s->has_too_many_fields)
		return json_scan_fail(&s->scan, at,
				      "the records have more names than a table can have columns");
	*found = index ? s->members[json_integer_value(index)] : add_member(s, name, position);
	return value;
}

/* The text's last newline is in no label, so this stops within the text's slack. */
static ALWAYS_INLINE bool starts_with_label(const char *at, const struct buf *label)
{
	for (size_t done = 0;; done += VECTOR_SIZE) {
		uint32_t differs =
			VECTOR_MATCHES(vector_load(at + done) != vector_load(label->data + done));
		size_t same = done + (size_t)__builtin_ctz(differs | BIT(VECTOR_SIZE));

		if (same >= label->length || differs)
			return same >= label->length;
	}
}

/* A quick test before text_resembles_json(). */
static ALWAYS_INLINE bool may_start_json(char first)
{
	static const bool starts[256] = {
		['0'] = true, ['1'] = true, ['2'] = true, ['3'] = true,	 ['4'] = true, ['5'] = true,
		['6'] = true, ['7'] = true, ['8'] = true, ['9'] = true,	 ['-'] = true, ['t'] = true,
		['f'] = true, ['['] = true, ['{'] = true, ['\\'] = true,
	};

	return starts[(unsigned char)first];
}

static void profile_string(struct record_profiler *s, struct type_statistics *e,
			   struct json_span string)
{
	const char *text = string.text + 1;
	size_t length = string.length - 2;

	if (s->scan.saw_escape) {
		s->scratch.length = 0;
		if (!buf_add_json_unescaped(&s->scratch, string))
			e->has_non_base64 = true;
		text = buf_get_text(&s->scratch);
		length = s->scratch.length;
	}
	e->has_json_like_string = e->has_json_like_string || text_resembles_json(text, length);
	e->has_non_base64 = e->has_non_base64 || !is_base64(text, length);
}

static void profile_general_number(struct record_profiler *s, struct type_statistics *e,
				   const char *text, size_t length)
{
	struct decimal *d = &s->number;
	int64_t ignored;

	if (!decimal_parse(d, text, length)) {
		e->integer_digits = INT32_MAX;
		return;
	}
	e->has_wide_integer |= !parse_int64(text, length, &ignored);
	update_max(&e->integer_digits, decimal_count_integer_digits(d));
	update_max(&e->fraction_digits, decimal_count_fraction_digits(d));
	update_max(&e->significant_digits, (int64_t)d->digits.length);
}

static ALWAYS_INLINE void profile_number(struct record_profiler *s, struct type_statistics *e,
					 const char *text, struct token *token)
{
	unsigned negative = *text == '-', length = token->length;
	uint64_t non_digit_mask = VECTOR_MATCHES(vector_load(text) - '0' > 9) |
				  VECTOR_MATCHES(vector_load(text + VECTOR_SIZE) - '0' > 9)
					  << VECTOR_SIZE;
	bool may_be_minus_zero = negative && text[1] == '0' && text[length - 1] == '0';

	if (length <= MAX_SIMPLE_NUMBER_LENGTH && !may_be_minus_zero) {
		non_digit_mask = (non_digit_mask - negative) & (((uint64_t)1 << length) - 1);
		unsigned point = (unsigned)__builtin_ctzll(non_digit_mask | (uint64_t)1 << length);

		if (non_digit_mask ? non_digit_mask == (uint64_t)1 << point && text[point] == '.'
				   : length - negative <= SAFE_INT64_DIGITS) {
			token->kind = non_digit_mask ? TOKEN_FRACTION : TOKEN_INTEGER;
			token->fraction_digits = (uint8_t)(non_digit_mask ? length - point - 1 : 0);
			update_max(&e->integer_digits, point - negative);
			update_max(&e->fraction_digits, token->fraction_digits);
			update_max(&e->significant_digits,
				   point - negative + token->fraction_digits);
			return;
		}
	}
	token->kind = TOKEN_NUMBER;
	profile_general_number(s, e, text, length);
}

static ALWAYS_INLINE const char *classify_value(struct record_profiler *s,
						struct type_statistics *e, const char *at,
						struct token *token)
{
	s->scan.saw_escape = s->scan.saw_whitespace = false;
	const char *end =
		*at == '"' ? json_skip_string(&s->scan, at) : json_skip_value(&s->scan, at, 0);

	if (unlikely(!end))
		return NULL;
	token->length = (uint32_t)(end - at);
	if (*at == '"') {
		token->kind = s->scan.saw_escape ? TOKEN_ESCAPED : TOKEN_STRING;
		if (!e->has_non_base64 || (!e->has_json_like_string && may_start_json(at[1])))
			profile_string(s, e, (struct json_span){at, token->length});
	} else if (*at <= '9') {
		profile_number(s, e, at, token);
	} else if (*at != 'n') {
		token->kind = *at == 't' || *at == 'f' ? TOKEN_BOOL : TOKEN_NESTED;
	}
	return end;
}

static ALWAYS_INLINE const char *tokenize_value(struct record_profiler *s, struct field_profile *m,
						const char *at, struct buf *tokens)
{
	struct token token = {.member = (uint16_t)m->index};
	const char *end = classify_value(s, &m->statistics, at, &token);

	if (!end || token.kind == TOKEN_NULL)
		return end;
	m->statistics.kinds |= BIT(token.kind);
	m->statistics.value_count++;
	char *block_header = buf_reserve(tokens, sizeof(token) + token.length + 1);
	char *to = block_header + sizeof(token);
	if (unlikely(s->scan.saw_whitespace)) {
		buf_advance_to(tokens, to);
		buf_add_json_compact(tokens, (struct json_span){at, token.length});
		token.length = (uint32_t)(tokens->data + tokens->length - to);
	} else {
		for (size_t i = 0; i < token.length; i += VECTOR_SIZE)
			vector_store(to + i, vector_load(at + i));
		buf_advance_to(tokens, to + token.length);
	}
	memcpy(block_header, &token, sizeof(token));
	return end;
}

static const char *tokenize_record(struct record_profiler *s, const char *at, uint64_t sequence,
				   struct buf *tokens)
{
	struct field_profile *previous = &s->start;
	bool more;

	if (*at != '{')
		return json_scan_fail(&s->scan, at, "a record must be a JSON object");
	s->records++;
	for (at = json_enter(&s->scan, at, '}', &more); more;
	     at = json_advance(&s->scan, at, '}', &more)) {
		struct field_profile *m = previous->next;
		uint32_t position = UINT32_MAX - (uint32_t)(s->scan.end - at);
		const char *value;

		if (m && starts_with_label(at, &m->label))
			value = json_skip_whitespace(&s->scan, at + m->label.length);
		else if ((value = find_or_add_field(s, at, sequence << 32 | position,
						    &previous->next)))
			m = previous->next;
		else
			return NULL;
		if (unlikely(m->last_record == s->records))
			return json_scan_fail(&s->scan, at, "a record has the same name twice");
		m->last_record = s->records;
		if (unlikely(!(at = tokenize_value(s, m, value, tokens))))
			return NULL;
		previous = m;
	}
	buf_add(tokens, &(struct token){.kind = TOKEN_END}, sizeof(struct token));
	return at;
}

int profiler_tokenize_block(struct record_profiler *s, const struct lines *block, uint64_t sequence,
			    struct buf *tokens, struct error *err)
{
	const char *at = block->text.data;

	if (records_check_utf8(at, block->text.length, block->line, err) < 0)
		return -1;
	s->scan = lines_start_scan(block);
	while (at && (at = records_skip_separators(&s->scan, at)) < s->scan.end)
		at = tokenize_record(s, at, sequence, tokens);
	if (at)
		return 0;
	records_reject(&s->scan, block->text.data, block->line, err);
	return s->has_too_many_fields ? add_column_limit_hint(err) : -1;
}

void profiler_release(struct record_profiler *s)
{
	for (size_t i = 0; i < s->count; i++) {
		free(s->members[i]->name);
		buf_release(&s->members[i]->label);
		free(s->members[i]);
	}
	free(s->members);
	json_decref(s->indexes);
	buf_release(&s->scratch);
	buf_release(&s->number.digits);
}
