#include "base/shuffle.h"

#define FILLER_INDEX 8

bytes16 shuffle_indexes_with_fillers[256], shuffle_indexes_without_marked[256];

__attribute__((constructor)) static void fill_indexes(void)
{
	for (int marks = 0; marks < 256; marks++) {
		int longer = 0, shorter = 0;

		for (uint8_t i = 0; i < 8; i++) {
			if (marks >> i & 1)
				shuffle_indexes_with_fillers[marks][longer++] = FILLER_INDEX;
			else
				shuffle_indexes_without_marked[marks][shorter++] = i;
			shuffle_indexes_with_fillers[marks][longer++] = i;
		}
	}
}
