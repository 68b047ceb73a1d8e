#include "config.h"

#include <strings.h>
#include <yaml.h>

#define MAX_NESTING 32
#define MAX_MERGED 100000

struct yaml_reader {
	yaml_parser_t parser;
	yaml_event_t event;
	json_t *anchors;
	size_t merged; /* members that "<<" has copied */
	struct error *err;
};

static json_t *read_node(struct yaml_reader *r, int depth);

static int reject_yaml(struct yaml_reader *r, yaml_mark_t location, const char *reason)
{
	return error_set(r->err, ERR_FAILED, "line %zu of the YAML: %s", location.line + 1, reason);
}

static int read_event(struct yaml_reader *r)
{
	yaml_event_delete(&r->event);
	if (yaml_parser_parse(&r->parser, &r->event))
		return 0;
	reject_yaml(r, r->parser.problem_mark, r->parser.problem ? r->parser.problem : "no memory");
	return error_add_hint(r->err,
			      "indent with plain spaces, and quote a value that has ': ' or "
			      "starts with a symbol");
}

static json_t *read_scalar(const yaml_event_t *event)
{
	const char *text = (const char *)event->data.scalar.value;

	if (event->data.scalar.plain_implicit &&
	    (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0))
		return json_null();
	return json_stringn_nocheck(text, event->data.scalar.length);
}

static int merge_mappings(struct yaml_reader *r, json_t *into, json_t *from)
{
	size_t count = json_is_array(from) ? json_array_size(from) : 1;

	for (size_t i = 0; i < count; i++) {
		json_t *one = json_is_array(from) ? json_array_get(from, i) : from;

		r->merged += json_object_size(one) + 1;
		if (r->merged > MAX_MERGED || json_object_update_missing(into, one) < 0)
			return reject_yaml(r, r->event.start_mark, "cannot merge this with '<<'");
	}
	return 0;
}

static int read_member(struct yaml_reader *r, json_t *object, int depth)
{
	json_t *key = read_node(r, depth);
	json_t *value = key && read_event(r) == 0 ? read_node(r, depth) : NULL;
	const char *name = json_string_value(key);
	int rc = -1;

	if (value && !name) {
		reject_yaml(r, r->event.start_mark, "a name must be text");
		error_add_hint(r->err,
			       "if this is Liquid, the file's name must end in .yml.liquid");
	} else if (value) {
		rc = strcmp(name, "<<") == 0 ? merge_mappings(r, object, value)
					     : json_object_set_nocheck(object, name, value);
	}
	json_decref(key);
	json_decref(value);
	return rc;
}

static json_t *read_collection(struct yaml_reader *r, json_t *into, int depth)
{
	while (read_event(r) == 0) {
		if (r->event.type == YAML_MAPPING_END_EVENT ||
		    r->event.type == YAML_SEQUENCE_END_EVENT)
			return into;
		if ((json_is_object(into) ? read_member(r, into, depth)
					  : json_array_append_new(into, read_node(r, depth))) < 0)
			break;
	}
	json_decref(into);
	return NULL;
}

static const yaml_char_t *get_anchor(const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT)
		return event->data.scalar.anchor;
	if (event->type == YAML_MAPPING_START_EVENT)
		return event->data.mapping_start.anchor;
	return event->data.sequence_start.anchor;
}

/* Starts at the node's first event, and ends at its last. */
static json_t *read_node(struct yaml_reader *r, int depth)
{
	const yaml_event_t *event = &r->event;
	bool is_mapping = event->type == YAML_MAPPING_START_EVENT;
	json_t *node;

	if (depth > MAX_NESTING) {
		reject_yaml(r, event->start_mark, "the document nests too deeply");
		return NULL;
	}
	if (event->type == YAML_ALIAS_EVENT) {
		if (!(node = json_object_get(r->anchors, (const char *)event->data.alias.anchor)))
			reject_yaml(r, event->start_mark, "this alias has no anchor");
		return json_incref(node);
	}
	json_t *anchor = json_string((const char *)get_anchor(event));
	if (event->type == YAML_SCALAR_EVENT)
		node = read_scalar(event);
	else
		node = read_collection(r, is_mapping ? json_object() : json_array(), depth + 1);
	if (anchor && node)
		json_object_set(r->anchors, json_string_value(anchor), node);
	json_decref(anchor);
	return node;
}

static json_t *read_document(struct yaml_reader *r)
{
	do {
		if (read_event(r) < 0)
			return NULL;
	} while (r->event.type == YAML_STREAM_START_EVENT ||
		 r->event.type == YAML_DOCUMENT_START_EVENT);
	if (r->event.type != YAML_MAPPING_START_EVENT) {
		error_set(r->err, ERR_FAILED,
			  "the file holds no Embulk config: expected 'in:' and 'out:'");
		return NULL;
	}
	json_t *config = read_node(r, 0);
	while (config && r->event.type != YAML_STREAM_END_EVENT) {
		if (read_event(r) < 0 ||
		    (r->event.type == YAML_DOCUMENT_START_EVENT &&
		     reject_yaml(r, r->event.start_mark, "a second document") < 0)) {
			json_decref(config);
			return NULL;
		}
	}
	return config;
}

json_t *config_parse(const char *text, size_t length, struct error *err)
{
	struct yaml_reader r = {.anchors = json_object(), .err = err};

	yaml_parser_initialize(&r.parser);
	yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, length);
	json_t *config = read_document(&r);
	yaml_event_delete(&r.event);
	yaml_parser_delete(&r.parser);
	json_decref(r.anchors);
	return config;
}
