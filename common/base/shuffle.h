/* Moving the bytes of a vector about. x86-64 does not promise an instruction for it, so these
 * belong in a static function marked SHUFFLES, which is compiled once more for CPUs with AVX2. */
#pragma once
#include "base/compiler.h"
#include "base/vector.h"

#ifdef VECTOR_X86
#define SHUFFLES __attribute__((target_clones("avx2", "default")))
#else
#define SHUFFLES
#endif

typedef uint32_t words4 __attribute__((vector_size(VECTOR_SIZE)));
typedef uint64_t halves2 __attribute__((vector_size(VECTOR_SIZE)));

/* For each mask of eight bytes, where the bytes of the result come from. */
extern bytes16 shuffle_indexes_with_fillers[256], shuffle_indexes_without_marked[256];

/* Byte i is the byte of `table` that the low four bits of indexes[i] name. */
static ALWAYS_INLINE bytes16 vector_shuffle(bytes16 table, bytes16 indexes)
{
#ifdef __clang__
	return __builtin_shufflevector(table, indexes);
#else
	return __builtin_shuffle(table, indexes);
#endif
}

/* The reverse of vector_get_top_bits(): 0xff in byte i where bit i is set. */
static ALWAYS_INLINE bytes16 vector_from_bits(uint32_t bits)
{
	const bytes16 bit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
	bytes16 both = vector_shuffle((bytes16)(words4){htole32(bits)},
				      (bytes16){0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1});

	return (bytes16)((both & bit) == bit);
}

static ALWAYS_INLINE bytes16 join_half_with_backslashes(bytes16 v, int half)
{
	return (bytes16)(halves2){((halves2)v)[half], 0x0101010101010101U * '\\'};
}

/* Writes `v` with a backslash before each byte whose bit is set. Needs 32 bytes at `to`. */
static ALWAYS_INLINE char *vector_put_backslashed(char *to, bytes16 v, uint32_t mask)
{
	uint32_t low = mask & 0xff;

	vector_store(to, vector_shuffle(join_half_with_backslashes(v, 0),
					shuffle_indexes_with_fillers[low]));
	vector_store(to + 8 + __builtin_popcount(low),
		     vector_shuffle(join_half_with_backslashes(v, 1),
				    shuffle_indexes_with_fillers[mask >> 8]));
	return to + VECTOR_SIZE + __builtin_popcount(mask);
}

/* Writes the bytes of `v` whose bits are not set. Needs 24 bytes at `to`. */
static ALWAYS_INLINE char *vector_put_unmarked(char *to, bytes16 v, uint32_t mask)
{
	uint32_t low = mask & 0xff;

	vector_store(to, vector_shuffle(v, shuffle_indexes_without_marked[low]));
	vector_store(to + 8 - __builtin_popcount(low),
		     vector_shuffle(v, shuffle_indexes_without_marked[mask >> 8] + 8));
	return to + VECTOR_SIZE - __builtin_popcount(mask);
}
