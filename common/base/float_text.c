/* Shortest round-trip digits of a binary float, by Giulietti's Schubfach method. printf would
 * need up to three attempts, each many times slower. */
#include "base/number.h"

#include <pthread.h>

__extension__ typedef unsigned __int128 uint128;

#define MIN_POWER (-292)
#define MAX_POWER 324
#define LIMBS 20 /* enough for 10^324, and for 128 good bits of 10^-292 */

/* The leading 128 bits of each power of ten, rounded up. */
static uint128 powers[MAX_POWER - MIN_POWER + 1];
static pthread_once_t powers_once = PTHREAD_ONCE_INIT;

static uint128 get_leading_bits(const uint64_t *limbs)
{
	int top = LIMBS - 1;

	while (!limbs[top])
		top--;
	int shift = __builtin_clzll(limbs[top]);
	uint128 bits = ((uint128)limbs[top] << 64 | limbs[top - 1]) << shift;
	uint128 below = (uint128)limbs[top - 2] << shift;
	bool inexact = (uint64_t)below != 0;

	for (int i = 0; i < top - 2; i++)
		inexact |= limbs[i] != 0;
	return (bits | below >> 64) + inexact;
}

static void compute_powers(void)
{
	uint64_t rising[LIMBS] = {[2] = 1}, falling[LIMBS] = {[LIMBS - 1] = (uint64_t)1 << 63};

	for (int power = 0; power <= MAX_POWER; power++) {
		uint128 carry = 0;

		powers[power - MIN_POWER] = get_leading_bits(rising);
		for (int i = 0; i < LIMBS; i++, carry >>= 64)
			rising[i] = (uint64_t)(carry += (uint128)rising[i] * 10);
	}
	for (int power = -1; power >= MIN_POWER; power--) {
		uint128 rest = 0;

		for (int i = LIMBS - 1; i >= 0; i--, rest %= 10)
			falling[i] = (uint64_t)((rest = rest << 64 | falling[i]) / 10);
		powers[power - MIN_POWER] = get_leading_bits(falling);
	}
}

/* The top of the product, made odd if anything was dropped. */
static inline uint64_t multiply_by_power(uint128 power, uint64_t value)
{
	uint128 product = (power >> 64) * value + ((uint128)(uint64_t)power * value >> 64);

	return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* The shortest digits, times 10^`*exponent10`, that round to `significand` * 2^`exponent2`. */
static inline uint64_t find_shortest_digits(uint64_t significand, int exponent2,
					    bool gap_below_is_narrow, int *exponent10)
{
	int k = (exponent2 * 1262611 - (gap_below_is_narrow ? 524031 : 0)) >> 22;
	int shift = exponent2 + (-k * 1741647 >> 19) + 1;
	uint128 power = powers[-k - MIN_POWER];
	uint64_t open = significand & 1;
	/* In quarters of 10^k: the value, and the ends of what rounds to it. */
	uint64_t value = multiply_by_power(power, 4 * significand << shift);
	uint64_t low =
		multiply_by_power(power, (4 * significand - 2 + gap_below_is_narrow) << shift) +
		open;
	uint64_t high = multiply_by_power(power, (4 * significand + 2) << shift) - open;
	uint64_t units = value / 4, tens = units / 10;
	bool ten_below = low <= 40 * tens, ten_above = 40 * tens + 40 <= high;
	bool below = low <= 4 * units, above = 4 * units + 4 <= high;
	bool nearer_above = value + (units & 1) > 4 * units + 2;
	bool shorter = (units >= 10) & (ten_below != ten_above);
	bool rounds_up = below != above ? above : nearer_above;

	*exponent10 = k + shorter;
	return shorter ? tens + ten_above : units + rounds_up;
}

/* Fixed-point notation from 1e-6 to below 1e15, as people expect; an exponent beyond. */
static char *put_decimal(char *to, uint64_t digits, int exponent10)
{
	char text[NUMBER_BUFFER_SIZE] = {0};
	int count = (int)(put_uint64(text, digits) - text);
	int point = count + exponent10;

	while (text[count - 1] == '0')
		count--;
	if (point > 15 || point < -5) {
		to[0] = text[0];
		to[1] = '.';
		memcpy(to + 2, text + 1, 16);
		to += count + (count > 1);
		*to++ = 'e';
		return put_int64(to, point - 1);
	}
	if (point <= 0) {
		memset(to, '0', 8);
		to[1] = '.';
		memcpy(to + 2 - point, text, 24);
		return to + 2 - point + count;
	}
	memcpy(to, text, 16);
	if (point >= count) {
		memset(to + count, '0', 16);
		return to + point;
	}
	to[point] = '.';
	memcpy(to + point + 1, text + point, 16);
	return to + count + 1;
}

static inline char *put_ieee(char *to, uint64_t bits, int fraction_bits, int exponent_bits)
{
	uint64_t fraction = bits & (((uint64_t)1 << fraction_bits) - 1);
	int all_ones = (1 << exponent_bits) - 1;
	int exponent = (int)(bits >> fraction_bits) & all_ones;
	int exponent10;

	if (exponent == all_ones && fraction)
		return stpcpy(to, "NaN");
	*to = '-';
	to += bits >> (fraction_bits + exponent_bits);
	if (exponent == all_ones)
		return stpcpy(to, "Infinity");
	if (!exponent && !fraction)
		return stpcpy(to, "0");
	pthread_once(&powers_once, compute_powers);
	uint64_t digits = find_shortest_digits(fraction | (uint64_t)(exponent > 0) << fraction_bits,
					       exponent + !exponent - all_ones / 2 - fraction_bits,
					       !fraction && exponent > 1, &exponent10);
	return put_decimal(to, digits, exponent10);
}

char *put_double(char *to, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return put_ieee(to, bits, 52, 11);
}

char *put_float(char *to, float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return put_ieee(to, bits, 23, 8);
}
