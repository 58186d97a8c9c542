-- What a NATS server needs to accept credentials files, and such a file: signed claims of an operator, its
-- accounts and a user.

local bit = require "bit"
local openssl = require "support.openssl"
local t = require "support"

-- The first letter of a key's text says what it is.
local OPERATOR, ACCOUNT, USER, SEED = 14, 0, 20, 18

local function crc16(bytes)
  local crc = 0
  for i = 1, #bytes do
    crc = bit.bxor(crc, bytes:byte(i) * 256)
    for _ = 1, 8 do
      crc = crc >= 0x8000 and bit.bxor(crc * 2, 0x11021) or crc * 2
    end
  end
  return string.char(crc % 256, bit.rshift(crc, 8))
end

local function key_text(bytes)
  local digits, text, rest, bits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "", 0, 0
  for byte in (bytes .. crc16(bytes) .. "\0"):gmatch "." do
    rest, bits = rest % 256 * 256 + byte:byte(), bits + 8
    while bits >= 5 do
      bits = bits - 5
      local digit = bit.rshift(rest, bits) % 32 + 1
      text = text .. digits:sub(digit, digit)
    end
  end
  return text:sub(1, math.ceil((#bytes + 2) * 8 / 5))
end

local function new_key(kind)
  local file = t.temp_dir() .. "/key"
  openssl.run { "genpkey", "-algorithm", "ed25519", "-outform", "DER", "-out", file }
  local public = openssl.run { "pkey", "-inform", "DER", "-in", file, "-pubout", "-outform", "DER" }
  local seed_prefix = string.char(SEED * 8 + bit.rshift(kind, 2), kind % 4 * 64)
  return {
    file = file,
    public = key_text(string.char(kind * 8) .. public:sub(-32)),
    seed = key_text(seed_prefix .. t.files.read(file):sub(-32)),
  }
end

local function base64url(bytes)
  return (openssl.base64(bytes):gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" }))
end

local function token(issuer, subject, claims)
  claims.version = 2
  local body = t.json.encode { iss = issuer.public, sub = subject.public, iat = 1, nats = claims }
  local text = base64url '{"typ":"JWT","alg":"ed25519-nkey"}' .. "." .. base64url(body)
  local file = t.files.write(issuer.file .. ".text", text)
  return text
    .. "."
    .. base64url(
      openssl.run { "pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", issuer.file, "-in", file }
    )
end

local SETTINGS = "operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %s: %q, %s: %q }\n"
local CREDS = [[
-----BEGIN NATS USER JWT-----
%s
------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----
%s
------END USER NKEY SEED------
]]

---@return string settings For the server's configuration.
---@return string creds The path of the user's file.
return function()
  local operator, system, account, user = new_key(OPERATOR), new_key(ACCOUNT), new_key(ACCOUNT), new_key(USER)
  local limits = { subs = -1, data = -1, payload = -1, conn = -1, disk_storage = -1, mem_storage = -1 }
  local settings = SETTINGS:format(
    token(operator, operator, { type = "operator" }),
    system.public,
    system.public,
    token(operator, system, { type = "account" }),
    account.public,
    token(operator, account, { type = "account", limits = limits })
  )
  local user_token = token(account, user, { type = "user", subs = -1, data = -1, payload = -1 })
  return settings, t.files.write(user.file .. ".creds", CREDS:format(user_token, user.seed))
end
