/* Feeds a fuzz target the empty input and each file of a folder, with no need for libFuzzer. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "target.h"

/* The copy has no spare room, so that a sanitizer sees a read past its end. */
static bool replay(slice input) {
    unsigned char *copy = malloc(MAX(input.len, 1));
    if (!copy) return false;
    if (input.len) memcpy(copy, input.ptr, input.len);
    LLVMFuzzerTestOneInput(copy, input.len);
    free(copy);
    return true;
}

static bool replay_file(const char *folder, const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    fprintf(stderr, "%s\n", path);

    buffer input = {0};
    error err = {.message = "out of memory"};
    bool done = file_read(path, SIZE_MAX, &input, &err) && replay(buffer_slice(&input));
    if (!done) fprintf(stderr, "%s\n", err.message);
    buffer_free(&input);
    return done;
}

int main(int argc, char **argv) {
    DIR *folder = argc == 2 ? opendir(argv[1]) : NULL;
    if (!folder) {
        fprintf(stderr, "usage: %s FOLDER_OF_INPUTS\n", argv[0]);
        return 2;
    }
    bool done = replay(SLICE(""));
    for (const struct dirent *entry; done && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') done = replay_file(argv[1], entry->d_name);
    }
    closedir(folder);
    return done ? 0 : 1;
}
