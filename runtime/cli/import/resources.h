/* Finds the Brokers, Triggers, Sequences and Parallels in the files, and looks them up by name. */
#pragma once

#include "cli/import/importer.h"
#include "cli/import/translate.h"

void resources_add_file(importer *im, const import_file *file);

/* The kind of a resource, or of a reference to one. */
resource_kind resources_kind_of(importer *im, const document_node *node);

/* NULL if it was not given; but a Broker is then assumed, with a remark about the line of `at`. */
resource *resources_find(importer *im, resource_kind kind, slice namespace, slice name,
                         const document_node *at);
