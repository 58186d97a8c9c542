/* The only code that sees libyaml. Depth is bounded, and so is all that aliases can add. */
#pragma once

#include "cli/import/document.h"

/* As document_parse. */
bool yaml_reader_parse(slice bytes, arena *a, document_node *out, error *err);
