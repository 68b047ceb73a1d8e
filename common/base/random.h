#pragma once
#include <stdint.h>

/* From the kernel, so that runs which start together still differ. */
uint64_t get_random_bits(void);
