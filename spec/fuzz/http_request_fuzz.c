#include "http_cuts.h"

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    check_cuts((slice){(const char *)data, size}, (reader_options){0});
    return 0;
}
