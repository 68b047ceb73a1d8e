#include "config.h"

#include "base/io.h"
#include "base/json.h"
#include "base/memory.h"

#include <strings.h>
#include <yaml.h>

#define MAX_CONFIG_SIZE (16 * MIB)
#define MAX_DEPTH 8
/* Aliases let a small file stand for a large tree. */
#define MAX_NODE_COUNT 1000000

struct config_builder {
	const struct config *config;
	yaml_document_t document;
	size_t node_count;
	struct error *err;
};

static int build_node(struct config_builder *builder, int id, int depth, struct config_node *node);

static int reject_node(const struct config_builder *builder, const struct config_node *node,
		       const char *message)
{
	error_set(builder->err, ERR_USAGE, "%s", message);
	return config_locate_error(builder->config, node, builder->err);
}

static int build_scalar(const struct config_builder *builder, const yaml_node_t *scalar,
			struct config_node *node)
{
	const char *text = (const char *)scalar->data.scalar.value;
	bool is_unquoted = scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

	if (strlen(text) != scalar->data.scalar.length)
		return reject_node(builder, node, "a value has a NUL character");
	node->kind =
		is_unquoted && (!*text || strcmp(text, "~") == 0) ? CONFIG_NULL : CONFIG_SCALAR;
	node->text = xstrdup(text);
	return 0;
}

static int build_sequence(struct config_builder *builder, const yaml_node_t *sequence, int depth,
			  struct config_node *node)
{
	const yaml_node_item_t *items = sequence->data.sequence.items.start;

	node->kind = CONFIG_SEQUENCE;
	node->child_count = (size_t)(sequence->data.sequence.items.top - items);
	node->children = xcalloc(node->child_count + 1, sizeof(*node->children));
	for (size_t i = 0; i < node->child_count; i++)
		if (build_node(builder, items[i], depth + 1, &node->children[i]) < 0)
			return -1;
	return 0;
}

/* A repeated key would silently replace the first, and with it perhaps an exclusion. */
static int build_pair(struct config_builder *builder, const yaml_node_pair_t *pair, int depth,
		      json_t *keys, struct config_node *node)
{
	const yaml_node_t *key = yaml_document_get_node(&builder->document, pair->key);

	node->line = key->start_mark.line + 1;
	if (key->type != YAML_SCALAR_NODE)
		return reject_node(builder, node, "a key must be text");
	node->key = xstrdup((const char *)key->data.scalar.value);
	if (json_object_get(keys, node->key)) {
		error_set(builder->err, ERR_USAGE, "key '%s' is given twice", node->key);
		return config_locate_error(builder->config, node, builder->err);
	}
	json_object_set_new_nocheck(keys, node->key, json_true());
	return build_node(builder, pair->value, depth + 1, node);
}

static int build_mapping(struct config_builder *builder, const yaml_node_t *mapping, int depth,
			 struct config_node *node)
{
	const yaml_node_pair_t *pairs = mapping->data.mapping.pairs.start;
	json_t *keys = json_object();
	int rc = 0;

	node->kind = CONFIG_MAPPING;
	node->child_count = (size_t)(mapping->data.mapping.pairs.top - pairs);
	node->children = xcalloc(node->child_count + 1, sizeof(*node->children));
	for (size_t i = 0; rc == 0 && i < node->child_count; i++)
		rc = build_pair(builder, &pairs[i], depth, keys, &node->children[i]);
	json_decref(keys);
	return rc;
}

static int build_node(struct config_builder *builder, int id, int depth, struct config_node *node)
{
	const yaml_node_t *source = yaml_document_get_node(&builder->document, id);

	node->line = node->line ?: source->start_mark.line + 1;
	if (depth > MAX_DEPTH || ++builder->node_count > MAX_NODE_COUNT)
		return reject_node(builder, node,
				   "the config nests too deep, or has too many values");
	if (source->type == YAML_SCALAR_NODE)
		return build_scalar(builder, source, node);
	if (source->type == YAML_SEQUENCE_NODE)
		return build_sequence(builder, source, depth, node);
	return build_mapping(builder, source, depth, node);
}

/* The message never quotes the text, which may hold a password. */
static int reject_syntax(const struct config *config, const yaml_parser_t *parser,
			 struct error *err)
{
	error_set(err, ERR_USAGE, "%s:%zu: %s", config->path, parser->problem_mark.line + 1,
		  parser->problem ?: "not valid YAML");
	return error_add_hint(err, "the file is YAML: indent with spaces, and quote a glob that "
				   "starts with *");
}

static int check_single_document(const struct config *config, yaml_parser_t *parser,
				 struct error *err)
{
	yaml_document_t document;

	if (!yaml_parser_load(parser, &document))
		return reject_syntax(config, parser, err);
	bool has_more = yaml_document_get_root_node(&document) != NULL;
	size_t line = document.start_mark.line + 1;
	yaml_document_delete(&document);
	return has_more ? error_set(err, ERR_USAGE, "%s:%zu: a second YAML document starts here",
				    config->path, line)
			: 0;
}

/* libyaml takes quadratic time on deep flow collections, before the tree could be checked. */
static int check_depth(const struct config *config, const char *text, size_t length,
		       struct error *err)
{
	yaml_parser_t parser;
	yaml_event_t event;
	int depth = 0;

	yaml_parser_initialize(&parser);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
	for (bool is_end = false;
	     !is_end && depth <= MAX_DEPTH && yaml_parser_parse(&parser, &event);) {
		depth += event.type == YAML_SEQUENCE_START_EVENT ||
			 event.type == YAML_MAPPING_START_EVENT;
		depth -= event.type == YAML_SEQUENCE_END_EVENT ||
			 event.type == YAML_MAPPING_END_EVENT;
		is_end = event.type == YAML_STREAM_END_EVENT;
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&parser);
	if (depth <= MAX_DEPTH)
		return 0;
	return error_set(err, ERR_USAGE, "%s: the config nests over %d deep", config->path,
			 MAX_DEPTH);
}

int config_parse(struct config *config, const char *text, size_t length, struct error *err)
{
	struct config_builder builder = {.config = config, .err = err};
	yaml_parser_t parser;
	int rc = 0;

	if (check_depth(config, text, length, err) < 0)
		return -1;
	yaml_parser_initialize(&parser);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
	if (!yaml_parser_load(&parser, &builder.document)) {
		rc = reject_syntax(config, &parser, err);
	} else {
		if (yaml_document_get_root_node(&builder.document))
			rc = build_node(&builder, 1, 0, &config->root);
		yaml_document_delete(&builder.document);
	}
	if (rc == 0)
		rc = check_single_document(config, &parser, err);
	yaml_parser_delete(&parser);
	if (rc < 0 || config->root.kind == CONFIG_MAPPING)
		return rc;
	error_set(err, ERR_USAGE, "%s: the config must be a mapping, such as 'destination: NAME'",
		  config->path);
	return error_add_hint(err, "'diffsync --print-config' writes one");
}

int config_read(struct config *config, const char *path, struct error *err)
{
	struct buf text = {0};
	int rc = io_read_file(path, &text, MAX_CONFIG_SIZE, err);

	config->path = path;
	if (rc == 0)
		rc = config_parse(config, buf_get_text(&text), text.length, err);
	buf_release(&text);
	return rc;
}

const struct config_node *config_find_child(const struct config_node *mapping, const char *key)
{
	for (size_t i = 0; mapping && mapping->kind == CONFIG_MAPPING && i < mapping->child_count;
	     i++)
		if (strcmp(mapping->children[i].key, key) == 0)
			return &mapping->children[i];
	return NULL;
}

int config_parse_flag(const struct config_node *node, bool *value, struct error *err)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};

	for (size_t i = 0; node->kind == CONFIG_SCALAR && i < ARRAY_LENGTH(words); i++) {
		*value = i % 2;
		if (strcasecmp(node->text, words[i]) == 0)
			return 0;
	}
	return error_set(err, ERR_USAGE, "'%s' takes true or false", node->key);
}

int config_locate_error(const struct config *config, const struct config_node *node,
			struct error *err)
{
	err->kind = ERR_USAGE;
	return error_wrap(err, "%s:%zu", config->path, node->line);
}

static void release_node(struct config_node *node)
{
	for (size_t i = 0; i < node->child_count; i++)
		release_node(&node->children[i]);
	free(node->children);
	free(node->key);
	free(node->text);
}

void config_release(struct config *config)
{
	release_node(&config->root);
}
