#include "infer_type.h"

#include <float.h>

#define STRINGS (BIT(TOKEN_STRING) | BIT(TOKEN_ESCAPED))
#define NUMBERS (BIT(TOKEN_INTEGER) | BIT(TOKEN_FRACTION) | BIT(TOKEN_NUMBER))
/* BigQuery's NUMERIC, which is also as wide as Glue's decimals go. */
#define DEFAULT_PRECISION 38
#define DEFAULT_SCALE 9

/* Few and wide decimals, so that later data is likely to get the same type. */
static struct type infer_number_type(const struct type_statistics *e)
{
	if (!(e->kinds & BIT(TOKEN_FRACTION)) && !e->has_wide_integer &&
	    e->integer_digits < INT32_MAX)
		return (struct type){.kind = TYPE_INT64};
	if (e->integer_digits <= DEFAULT_PRECISION - DEFAULT_SCALE &&
	    e->fraction_digits <= DEFAULT_SCALE)
		return (struct type){TYPE_DECIMAL, DEFAULT_PRECISION, DEFAULT_SCALE};
	if (e->integer_digits <= DECIMAL_UNCONSTRAINED_DIGITS &&
	    e->fraction_digits <= DECIMAL_UNCONSTRAINED_DIGITS)
		return (struct type){.kind = TYPE_DECIMAL};
	bool fits_float = e->significant_digits <= DBL_DIG && e->integer_digits <= DBL_MAX_10_EXP &&
			  e->fraction_digits <= -DBL_MIN_10_EXP;
	return (struct type){.kind = fits_float ? TYPE_FLOAT64 : TYPE_STRING};
}

struct type type_statistics_infer_type(const struct type_statistics *e)
{
	if (e->kinds == BIT(TOKEN_BOOL))
		return (struct type){.kind = TYPE_BOOL};
	if (e->kinds && !(e->kinds & ~NUMBERS))
		return infer_number_type(e);
	return (struct type){.kind = e->kinds == BIT(TOKEN_NESTED) ? TYPE_JSON : TYPE_STRING};
}

enum inference type_statistics_classify(const struct type_statistics *e)
{
	if (!e->kinds)
		return INFERRED_NULL;
	if (!(e->kinds & ~STRINGS))
		return INFERRED_STRING;
	if (type_statistics_infer_type(e).kind != TYPE_STRING)
		return INFERRED_TYPED;
	return e->has_json_like_string ? INFERRED_AMBIGUOUS : INFERRED_MIXED;
}

bool type_statistics_has_mixed_types(const struct type_statistics *e)
{
	return type_statistics_classify(e) >= INFERRED_MIXED && e->kinds & ~NUMBERS;
}
