/* Knative's Destination: a `uri`, or a `ref` with perhaps a relative `uri`. */
#pragma once

#include "cli/import/importer.h"

typedef struct {
    const document_node *node; /* NULL when there is no destination. */
    slice name;                /* Of the `ref`, or empty. */
    const resource *inside;    /* A Broker or flow of this pipeline. Then nothing below is set. */

    slice url;
    slice variable; /* In the environment; overrides `url`. Empty for a plain `uri`. */
    slice suffix;   /* A path to add. */
    slice trusted;  /* PEM text, or empty. */
} destination;

/* `also_known` lists further keys that the caller reads from the same map. */
destination destination_read(importer *im, const document_node *node, const char *also_known);

/* The same, but a fault when the map has no such member. */
destination destination_require(importer *im, const document_node *parent, const char *key);

/* Gives a destination that is inside the address by which weir reaches itself. */
void destination_loop_back(importer *im, destination *d);

/* The value of a sink's `url`. */
code *destination_url(importer *im, const destination *d);
