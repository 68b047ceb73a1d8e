/* Reading what zlib wrote, however the network cuts it up. */
#include "format/gzip/gunzip.h"
#include "unit.h"

#include <zlib.h>

enum { NAME = 1, EXTRA = 2, COMMENT = 4, HEADER_SUM = 8, ALL_FIELDS = 15 };

/* Appends `length` bytes of text to `uncompressed`, and the same as a member to `compressed`. */
static void add_member(struct buf *compressed, struct buf *uncompressed, size_t length, int fields,
		       int level)
{
	gz_header header = {.name = fields & NAME ? (Bytef *)"part-1.json" : NULL,
			    .extra = fields & EXTRA ? (Bytef *)"BC\2\0\0\0" : NULL,
			    .extra_len = 6,
			    .comment = fields & COMMENT ? (Bytef *)"a comment" : NULL,
			    .hcrc = fields & HEADER_SUM ? 1 : 0};
	size_t start = uncompressed->length, capacity = 2 * length + KIB;
	uint64_t seed = length;
	z_stream z = {0};

	for (size_t i = 0; i < length; i++)
		buf_add_char(uncompressed, (char)('a' + next_random(&seed) % (1 + length % 7)));
	assert_int_equal(deflateInit2(&z, level, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
	deflateSetHeader(&z, &header);
	z.next_in = (Bytef *)buf_get_text(uncompressed) + start;
	z.avail_in = (uInt)length;
	z.next_out = (Bytef *)buf_reserve(compressed, capacity);
	z.avail_out = (uInt)capacity;
	assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
	buf_advance_to(compressed, (char *)z.next_out);
	deflateEnd(&z);
}

static int keep_output(void *context, struct error *err)
{
	(void)context;
	(void)err;
	return 0;
}

/* Whether it reads without an error. If so, it must give `uncompressed`. */
static bool try_decompress(const struct buf *compressed, size_t length, size_t block_size,
			   struct buf *uncompressed)
{
	struct buf out = {0};
	struct gunzip g = {.out = &out, .drain = keep_output};
	struct error err;
	bool has_succeeded = true;

	for (size_t at = 0; has_succeeded && at < length; at += block_size)
		has_succeeded = gunzip_add(&g, compressed->data + at, MIN(block_size, length - at),
					   &err) == 0;
	has_succeeded = has_succeeded && gunzip_finish(&g, &err) == 0;
	if (has_succeeded)
		assert_string_equal(buf_get_text(&out), buf_get_text(uncompressed));
	gunzip_release(&g);
	buf_release(&out);
	return has_succeeded;
}

TEST(members_with_any_header_and_padding_read_in_blocks_of_any_size)
{
	for (int round = 0; round < 160; round++) {
		struct buf compressed = {0}, uncompressed = {0};

		add_member(&compressed, &uncompressed, (size_t)round, round & ALL_FIELDS,
			   round % 10);
		add_member(&compressed, &uncompressed, 0, ~round & ALL_FIELDS, 6);
		add_member(&compressed, &uncompressed, 300, round & ALL_FIELDS, 6);
		buf_add(&compressed, (char[12]){0}, (size_t)round % 13);
		for (size_t block_size = 1; block_size <= compressed.length; block_size++)
			assert_true(try_decompress(&compressed, compressed.length, block_size,
						   &uncompressed));
		buf_release(&compressed);
		buf_release(&uncompressed);
	}
}

TEST(a_member_that_ends_near_a_full_buffer_is_followed_by_the_next)
{
	for (size_t length = 256 * KIB - 10; length < 256 * KIB + 10; length++) {
		struct buf compressed = {0}, uncompressed = {0};

		add_member(&compressed, &uncompressed, length, 0, (int)(length % 3));
		add_member(&compressed, &uncompressed, length, NAME, 1);
		for (size_t block_size = 1; block_size < MIB; block_size *= 31)
			assert_true(try_decompress(&compressed, compressed.length, block_size,
						   &uncompressed));
		buf_release(&compressed);
		buf_release(&uncompressed);
	}
}

TEST(a_member_that_is_cut_or_damaged_never_gives_other_text)
{
	struct buf compressed = {0}, uncompressed = {0};
	size_t rejected = 0;

	add_member(&compressed, &uncompressed, 500, NAME, 6);
	for (size_t length = 1; length < compressed.length; length++)
		assert_false(try_decompress(&compressed, length, 7, &uncompressed));
	for (size_t bit = 8; bit < 8 * compressed.length; bit++) {
		compressed.data[bit / 8] ^= (char)(1 << bit % 8);
		rejected += !try_decompress(&compressed, compressed.length, 50, &uncompressed);
		compressed.data[bit / 8] ^= (char)(1 << bit % 8);
	}
	assert_true(rejected > 6 * compressed.length);
	buf_add_text(&compressed, "text that is no member");
	assert_false(try_decompress(&compressed, compressed.length, 50, &uncompressed));
	buf_release(&compressed);
	buf_release(&uncompressed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(members_with_any_header_and_padding_read_in_blocks_of_any_size),
		cmocka_unit_test(a_member_that_ends_near_a_full_buffer_is_followed_by_the_next),
		cmocka_unit_test(a_member_that_is_cut_or_damaged_never_gives_other_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
