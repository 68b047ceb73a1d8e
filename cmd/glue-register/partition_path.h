/* What the names of directories say. A level is "key=value/" as Hive writes it, or a bare "value/".
 */
#pragma once
#include "base/json.h"

#define TIME_DIGITS 12 /* YYYYMMDDHHMM */

/* The values of the levels of `directory`, unescaped, or NULL if one is empty or not UTF-8. */
json_t *directory_parse_values(const char *directory);
/* Whether readers skip this file or directory, or one on the way to it. */
bool path_is_ignored(const char *path);
/* The last level of `directory`, with its final slash. */
const char *directory_get_last_level(const char *directory);

/* Finds as many leading digits of a time as the levels encode. Returns how many, perhaps 0. */
size_t directory_parse_time(const char *directory, char digits[TIME_DIGITS + 1]);
/* `directory` without its final slash, and with the digits of its last level taken from `digits`,
 * to free. NULL unless that level is a time of fixed width. */
char *directory_replace_time(const char *directory, const char *digits);
/* The digits of a time on the clocks of --timezone. */
void format_time_digits(char digits[TIME_DIGITS + 1], int64_t local);
