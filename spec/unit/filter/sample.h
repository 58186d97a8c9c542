/* Events and filters for this folder's tests. */
#pragma once

#include "filter/filter.h"
#include "unit.h"

/* A valid event with these attributes as strings, written "type=a.b region=eu". */
event sample_event(arena *a, const char *attributes);

/* These fail the test if the filter is refused. */
filter *sample_glob(const char *attribute, const char *glob);
filter *sample_path(const char *glob);
filter *sample_compare(filter_dialect dialect, const char *attribute, const char *value);
filter *sample_sql(const char *expression);

/* These also release their parts. */
filter *sample_all(filter *a, filter *b);
filter *sample_any(filter *a, filter *b);
filter *sample_not(filter *part);
