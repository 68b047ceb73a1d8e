/* libunistring decides what is valid. In front of it, where the CPU has AVX2, stands the table
 * method of Keiser and Lemire ("Validating UTF-8 in less than one instruction per byte"). */
#include "base/utf8.h"

#include "base/vector.h"

#include <stdbool.h>
#include <unistr.h>

#ifdef VECTOR_X86
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define TABLE(...) _mm256_broadcastsi128_si256((__m128i)(bytes16){__VA_ARGS__})
/* The bytes of `now`, each replaced by the one that came `n` bytes earlier. */
#define EARLIER(now, before, n)                                                                    \
	_mm256_alignr_epi8(now, _mm256_permute2x128_si256(before, now, 0x21), 16 - (n))

/* What can be wrong with a pair of bytes. Three nibbles each name the errors that they allow. */
enum {
	NO_TAIL = 1,	/* a lead byte without a continuation */
	NO_LEAD = 2,	/* a continuation after ASCII */
	PADDED_3 = 4,	/* E0 80..9F */
	BEYOND = 8,	/* F4 90.. and above */
	SURROGATE = 16, /* ED A0..BF */
	PADDED_2 = 32,	/* C0, C1 */
	BAD_8X = 64,	/* F0 80..8F, and F5.. 80..8F */
	TWO_TAILS = 128,
	ANY = NO_TAIL | NO_LEAD | TWO_TAILS,
	HIGH = ANY | BEYOND | BAD_8X,
	TAIL = NO_LEAD | PADDED_2 | TWO_TAILS,
};

AVX2 static inline __m256i find_errors(__m256i now, __m256i before)
{
	const __m256i by_first_high =
		TABLE(NO_LEAD, NO_LEAD, NO_LEAD, NO_LEAD, NO_LEAD, NO_LEAD, NO_LEAD, NO_LEAD,
		      TWO_TAILS, TWO_TAILS, TWO_TAILS, TWO_TAILS, NO_TAIL | PADDED_2, NO_TAIL,
		      NO_TAIL | PADDED_3 | SURROGATE, NO_TAIL | BEYOND | BAD_8X);
	const __m256i by_first_low =
		TABLE(ANY | PADDED_2 | PADDED_3 | BAD_8X, ANY | PADDED_2, ANY, ANY, ANY | BEYOND,
		      HIGH, HIGH, HIGH, HIGH, HIGH, HIGH, HIGH, HIGH, HIGH | SURROGATE, HIGH, HIGH);
	const __m256i by_second_high =
		TABLE(NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL,
		      TAIL | PADDED_3 | BAD_8X, TAIL | PADDED_3 | BEYOND, TAIL | SURROGATE | BEYOND,
		      TAIL | SURROGATE | BEYOND, NO_TAIL, NO_TAIL, NO_TAIL, NO_TAIL);
	const __m256i nibble = _mm256_set1_epi8(15);
	__m256i first = EARLIER(now, before, 1);
	__m256i errors = _mm256_shuffle_epi8(by_first_high, _mm256_srli_epi16(first, 4) & nibble) &
			 _mm256_shuffle_epi8(by_first_low, first & nibble) &
			 _mm256_shuffle_epi8(by_second_high, _mm256_srli_epi16(now, 4) & nibble);
	/* Two continuations in a row are right in, and only in, the longer characters. */
	__m256i late_tail = _mm256_subs_epu8(EARLIER(now, before, 2), _mm256_set1_epi8(0x60)) |
			    _mm256_subs_epu8(EARLIER(now, before, 3), _mm256_set1_epi8(0x70));

	return errors ^ (late_tail & _mm256_set1_epi8((char)TWO_TAILS));
}

AVX2 static bool is_valid_by_avx2(const char *text, size_t length)
{
	__m256i before = _mm256_setzero_si256(), errors = before, last = before;

	for (; length >= sizeof(last); text += sizeof(last), length -= sizeof(last)) {
		__m256i now = _mm256_loadu_si256((const __m256i *)text);

		errors |= find_errors(now, before);
		before = now;
	}
	/* The zeros after the rest expose a character that is cut short. */
	memcpy(&last, text, length);
	errors |= find_errors(last, before);
	return _mm256_testz_si256(errors, errors);
}
#endif

size_t utf8_get_valid_length(const char *text, size_t length)
{
#ifdef VECTOR_X86
	if (length == 0 || (__builtin_cpu_supports("avx2") && is_valid_by_avx2(text, length)))
		return length;
#endif
	return utf8_find_first_error(text, length);
}

size_t utf8_find_first_error(const char *text, size_t length)
{
	const uint8_t *bad = u8_check((const uint8_t *)text, length);

	return bad ? (size_t)((const char *)bad - text) : length;
}
