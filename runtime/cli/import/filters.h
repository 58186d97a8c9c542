/* A Trigger's filters as an argument of weir.filter, checked with the code that will match them. */
#pragma once

#include "cli/import/importer.h"

/* `out` becomes NULL when every event passes. False, with a note, when the filters use what weir does not
 * have: the Trigger is then left out, rather than sent events that it did not ask for. */
bool filters_translate(importer *im, const document_node *spec, code **out);
