#include "base/digest.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/macros.h"

static const char names[][8] = {"sha256", "sha1", "sha384", "sha512"};

bool digest_algorithm_named(slice name, digest_algorithm *algorithm) {
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!slice_equal_nocase(name, slice_of(names[i]))) continue;
        *algorithm = (digest_algorithm)i;
        return true;
    }
    return false;
}

bool digest_sha256(const slice *parts, size_t count, digest *out) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (size_t i = 0; ok && i < count; i++)
        ok = EVP_DigestUpdate(context, parts[i].ptr, parts[i].len);
    unsigned len = 0;
    ok = ok && EVP_DigestFinal_ex(context, (unsigned char *)out->bytes, &len);
    out->len = len;
    EVP_MD_CTX_free(context);
    return ok;
}

bool digest_hmac(digest_algorithm algorithm, slice key, const slice *parts, size_t count, digest *out) {
    char name[sizeof names[0]];
    memcpy(name, names[algorithm], sizeof name);
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0),
                               OSSL_PARAM_END};
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
    /* To OpenSSL a NULL key means "keep the last one", not "empty". */
    bool ok = context &&
              EVP_MAC_init(context, (const unsigned char *)(key.ptr ? key.ptr : ""), key.len, parameters);
    for (size_t i = 0; ok && i < count; i++)
        ok = EVP_MAC_update(context, (const unsigned char *)parts[i].ptr, parts[i].len);
    ok = ok && EVP_MAC_final(context, (unsigned char *)out->bytes, &out->len, sizeof out->bytes);
    EVP_MAC_CTX_free(context);
    EVP_MAC_free(mac);
    return ok;
}

bool digest_equal(slice a, slice b) {
    return a.len == b.len && (a.len == 0 || CRYPTO_memcmp(a.ptr, b.ptr, a.len) == 0);
}
