#include "base/random.h"

#include <stdlib.h>
#include <unistd.h>

uint64_t get_random_bits(void)
{
	uint64_t bits;

	if (getentropy(&bits, sizeof(bits)) < 0)
		abort();
	return bits;
}
