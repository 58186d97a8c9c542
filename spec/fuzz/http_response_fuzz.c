#include "http_cuts.h"

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    slice input = {(const char *)data, size};
    check_cuts(input, (reader_options){.is_response = true});
    check_cuts(input, (reader_options){.is_response = true, .answers_head = true});
    return 0;
}
