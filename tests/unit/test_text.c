/* The vector code on text, against its byte-by-byte meaning. */
#include "base/encode.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "format/json/json_text.h"
#include "format/json/ndjson.h"
#include "stream/row.h"
#include "unit.h"

#include <openssl/evp.h>

TEST(fast_utf8_validation_agrees_with_libunistring_at_every_offset)
{
	static const uint8_t edges[] = {0x00, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0,
					0xbf, 0xc0, 0xc1, 0xc2, 0xdf, 0xe0, 0xe1,
					0xed, 0xef, 0xf0, 0xf1, 0xf4, 0xf5, 0xff};
	const size_t n = ARRAY_LENGTH(edges);
	char text[40];

	for (size_t code = 0; code < n * n * n * n; code++) {
		for (size_t offset = 27; offset <= 32; offset++) {
			memset(text, 'a', sizeof(text));
			for (size_t i = 0, rest = code; i < 4; i++, rest /= n)
				text[offset + i] = (char)edges[rest % n];
			for (size_t length = offset + 4; length <= offset + 5; length++)
				assert_int_equal(utf8_get_valid_length(text, length),
						 utf8_find_first_error(text, length));
		}
	}
}

/* Exactly `length` bytes, so that a read past them shows. Some texts are all specials. */
static char *make_random_text(uint64_t *seed, size_t length, const char *specials, size_t count)
{
	uint64_t spacing = 1 + next_random(seed) % 16, kinds = 1 + next_random(seed) % count;
	char *text = xmalloc(length);

	for (size_t i = 0; i < length; i++)
		text[i] = (char)(next_random(seed) % spacing ? 'a' + (int)i % 26
							     : specials[next_random(seed) % kinds]);
	return text;
}

TEST(escaped_text_of_any_length_reads_back)
{
	static const char specials[] = "\\\t\n\rN\b\v\f\a\1\xff";
	uint64_t seed = 3;
	struct buf field = {0};

	for (int round = 0; round < 100000; round++) {
		size_t length = next_random(&seed) % 70;
		char *text = make_random_text(&seed, length, specials, sizeof(specials));
		const char *at = buf_reserve(&field, FIELD_TEXT_MAX_SIZE(length));
		const char *end = put_field_text(field.data, text, length);

		for (size_t i = 0; i < length; i++) {
			int c = (unsigned char)*at++;

			assert_null(memchr("\0\t\n\r", c, 4));
			assert_int_equal(c == '\\' ? row_read_escape(&at) : c,
					 (unsigned char)text[i]);
		}
		assert_ptr_equal(at, end);
		free(text);
	}
	buf_release(&field);
}

static bool unescape_each(struct buf *out, const char *line)
{
	while (*line != '\n') {
		int c = (unsigned char)*line++;

		if (c == '\\' && (c = row_read_escape(&line)) < 0)
			return false;
		buf_add_char(out, (char)c);
	}
	return true;
}

TEST(any_field_is_unescaped_and_made_json_as_it_would_be_byte_by_byte)
{
	static const char specials[] = "\\n\"tr0bv{\1";
	struct header header = {0};
	uint64_t seed = 4;
	int valid = 0;

	schema_add(&header.schema, "a", (struct type){.kind = TYPE_STRING});
	struct ndjson *converter = ndjson_new(&header, &(struct ndjson_options){0});
	for (int round = 0; round < 100000; round++) {
		size_t length = next_random(&seed) % 70;
		char *text = make_random_text(&seed, length, specials, strlen(specials));
		struct buf requested = {0}, got = {0}, record = {0};
		struct lines row = {.count = 1};
		struct error err = {0};

		buf_printf(&row.text, "%.*s\n", (int)length, length ? text : "");
		bool is_valid = unescape_each(&requested, row.text.data);
		valid += is_valid;
		assert_int_equal(buf_add_unescaped(&got, row.text.data, length), is_valid);
		assert_true(!is_valid || got.length == requested.length);
		assert_memory_equal(buf_get_text(&got), buf_get_text(&requested), got.length);
		got.length = 0;
		assert_int_equal(ndjson_convert(converter, &row, &got, &err) == 0, is_valid);
		buf_add_text(&record, "{\"a\":");
		buf_add_json_string(&record, requested.data, requested.length);
		buf_add_text(&record, "}\n");
		assert_string_equal(buf_get_text(&got), is_valid ? buf_get_text(&record) : "");
		buf_release(&row.text);
		buf_release(&requested);
		buf_release(&got);
		buf_release(&record);
		free(text);
	}
	assert_in_range(valid, 10000, 90000);
	ndjson_free(converter);
	header_release(&header);
}

TEST(any_json_string_is_validated_and_unescaped_as_jansson_does)
{
	static const char specials[] = "\\\\n\"tr/bx\1u";
	uint64_t seed = 6;
	int valid = 0;

	for (int round = 0; round < 200000; round++) {
		size_t length = 1 + next_random(&seed) % 70;
		char *text = make_random_text(&seed, length, specials, strlen(specials));
		struct buf string = {0}, got = {0};

		buf_printf(&string, "\"%.*s\"", (int)length, text);
		struct json_scan scan = {.end = string.data + string.length};
		json_t *requested = json_loads(string.data, JSON_DECODE_ANY, NULL);
		bool is_valid = json_skip_string(&scan, string.data) == scan.end &&
				buf_add_json_unescaped(
					&got, (struct json_span){string.data, string.length});
		assert_int_equal(is_valid, requested != NULL);
		if (is_valid)
			assert_string_equal(buf_get_text(&got), json_string_value(requested));
		valid += is_valid;
		json_decref(requested);
		buf_release(&string);
		buf_release(&got);
		free(text);
	}
	assert_in_range(valid, 10000, 190000);
}

TEST(base64_agrees_with_openssl_and_reads_back)
{
	uint64_t seed = 5;

	for (int round = 0; round < 20000; round++) {
		size_t length = 1 + next_random(&seed) % 70, digits = BASE64_LENGTH(length);
		unsigned char *bytes = xmalloc(length);
		char *text = xmalloc(digits), requested[256] = "", back[256];

		for (size_t i = 0; i < length; i++)
			bytes[i] = (unsigned char)next_random(&seed);
		EVP_EncodeBlock((unsigned char *)requested, bytes, (int)length);
		assert_ptr_equal(put_base64(text, bytes, length), text + digits);
		assert_memory_equal(text, requested, digits);
		assert_ptr_equal(put_from_base64(back, requested, digits), back + length);
		assert_memory_equal(back, bytes, length);
		requested[next_random(&seed) % digits] = '-';
		assert_null(put_from_base64(back, requested, digits));
		free(bytes);
		free(text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fast_utf8_validation_agrees_with_libunistring_at_every_offset),
		cmocka_unit_test(escaped_text_of_any_length_reads_back),
		cmocka_unit_test(any_field_is_unescaped_and_made_json_as_it_would_be_byte_by_byte),
		cmocka_unit_test(any_json_string_is_validated_and_unescaped_as_jansson_does),
		cmocka_unit_test(base64_agrees_with_openssl_and_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
