/* Choosing a column's type from its values. */
#pragma once
#include "field_profile.h"

/* The narrowest type that holds every value exactly. */
struct type type_statistics_infer_type(const struct type_statistics *e);
enum inference type_statistics_classify(const struct type_statistics *e);
bool type_statistics_has_mixed_types(const struct type_statistics *e);
