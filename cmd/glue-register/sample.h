#pragma once
#include "bucket.h"
#include "dataset.h"

/* Reads the start of a file in the last partition, to learn the format and how records name the
 * schema's columns. Fails on a file that Athena would misread. Returns 1, or 0 without a file. */
MUST_CHECK int sample_files(struct dataset *d, struct location_reader *bucket, struct error *err);
