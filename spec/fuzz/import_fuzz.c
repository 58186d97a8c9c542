/* Whatever manifests say, the pipeline that is made from them compiles, and is printable text. */
#include <lauxlib.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "cli/import/translate.h"

static bool is_printable(slice text) {
    while (text.len) {
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (!len || (c != '\n' && utf8_is_control(c))) return false;
        text = slice_skip(text, len);
    }
    return true;
}

static bool compiles(slice source) {
    lua_State *L = luaL_newstate();
    bool ok = luaL_loadbuffer(L, source.ptr, source.len, "=import") == 0;
    lua_close(L);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer lua = {0}, notes = {0};
    error err;
    if (import_translate(&(import_file){"in.yaml", {(const char *)data, size}}, 1, &lua, &notes, &err)) {
        if (!is_printable(buffer_slice(&lua)) || !is_printable(buffer_slice(&notes)) ||
            !compiles(buffer_slice(&lua)))
            abort();
    } else if (!strstr(err.message, "in.yaml")) {
        abort();
    }
    buffer_free(&lua);
    buffer_free(&notes);
    return 0;
}
