#include "json/scan.h"

#include "json/notes.h"

slice json_trim(slice text) {
    if (slice_starts_with(text, SLICE("\xEF\xBB\xBF"))) text = slice_skip(text, 3);
    return slice_trim(text);
}
