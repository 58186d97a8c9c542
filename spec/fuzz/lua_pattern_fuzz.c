/* find, match, gmatch and gsub give what LuaJIT's own do, or are stopped by the CPU budget.
 * The input is a line with the pattern, a line with the replacement, and then the subject. */
#include <stdlib.h>

#include "../unit/script/vm_pattern_check.h"

enum { CPU_MS = 100, LONGEST_PATTERN = 64, LONGEST_SUBJECT = 256 };

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    static pattern_check check;
    if (!check.guarded && !pattern_check_open(&check, CPU_MS)) abort();

    slice rest = {(const char *)data, size};
    slice pattern = slice_take(slice_cut(&rest, '\n'), LONGEST_PATTERN);
    pattern_case c = {.position = (int)(size % 16) - 8};
    c.pattern = slice_cut(&pattern, '\0'); /* LuaJIT ends a pattern there, and weir does not. */
    c.replacement = slice_take(slice_cut(&rest, '\n'), LONGEST_PATTERN);
    c.subject = slice_take(rest, LONGEST_SUBJECT);
    if (!pattern_check_agrees(&check, &c)) abort();
    return 0;
}
