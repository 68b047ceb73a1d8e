/* Byte tests on sixteen bytes at a time. SSE2 is part of x86-64; other machines, and builds with
 * -DDIFFSYNC_PORTABLE, use the compiler's generic vectors. */
#pragma once
#include <endian.h>
#include <stdint.h>
#include <string.h>

#if defined(__SSE2__) && !defined(DIFFSYNC_PORTABLE)
#define VECTOR_X86 1
#include <emmintrin.h>
#endif

#define VECTOR_SIZE 16

/* Comparing one with a constant gives 0xff in each byte for which the comparison holds. */
typedef uint8_t bytes16 __attribute__((vector_size(VECTOR_SIZE)));

static inline bytes16 vector_load(const void *from)
{
	bytes16 v;

	memcpy(&v, from, sizeof(v));
	return v;
}

static inline void vector_store(void *to, bytes16 v)
{
	memcpy(to, &v, sizeof(v));
}

/* Bit i is the top bit of byte i. */
static inline uint32_t vector_get_top_bits(bytes16 v)
{
#ifdef VECTOR_X86
	return (uint32_t)_mm_movemask_epi8((__m128i)v);
#else
	uint64_t half[2];

	memcpy(half, &v, sizeof(half));
	for (int i = 0; i < 2; i++)
		half[i] = (le64toh(half[i]) & 0x8080808080808080) * 0x2040810204081 >> 56;
	return (uint32_t)(half[0] | half[1] << 8);
#endif
}

/* Bit i says whether `comparison` holds for byte i. */
#define VECTOR_MATCHES(comparison) vector_get_top_bits((bytes16)(comparison))

static inline uint32_t vector_sum(bytes16 v)
{
	uint32_t sum = 0;

	for (int i = 0; i < VECTOR_SIZE; i++)
		sum += v[i];
	return sum;
}
