-- Signatures, certificates and TLS servers from the `openssl` program, as a second opinion on weir's.

local t = require "support"

local openssl = {}

local function run(arguments, options)
  local result = t.run({ "openssl", unpack(arguments) }, options)
  assert(result.code == 0, result.stderr)
  return result.stdout
end

---Runs it with these arguments, and returns its output.
openssl.run = run

function openssl.hex(bytes)
  return (bytes:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

function openssl.base64(bytes)
  return (run({ "base64", "-A" }, { stdin = bytes }):gsub("\n", ""))
end

---The raw bytes.
---@param algorithm? string "sha256" by default.
function openssl.hmac(key, text, algorithm)
  local digest, option = "-" .. (algorithm or "sha256"), "hexkey:" .. openssl.hex(key)
  return run({ "dgst", digest, "-binary", "-mac", "HMAC", "-macopt", option }, { stdin = text })
end

local AUTHORITY_SETTINGS = [[
[ca]
default_ca = own
[own]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
]]

---@class support.Certificate
---@field cert string The file's path.
---@field key string The file's path.

---@class support.CertificateOptions
---@field by? support.Certificate It signs itself by default.
---@field names? string As "DNS:localhost,IP:127.0.0.1". Without any it is an authority's.
---@field from? string As "20200101000000Z".
---@field to? string

---Its files end with the test.
---@param options? support.CertificateOptions
---@return support.Certificate
function openssl.certificate(common_name, options)
  options = options or {}
  local dir = t.temp_dir { settings = AUTHORITY_SETTINGS, index = "" }
  local own = { cert = dir .. "/cert.pem", key = dir .. "/key.pem" }
  local extension = options.names and "subjectAltName=" .. options.names
    or "basicConstraints=critical,CA:TRUE"
  -- stylua: ignore
  run({
    "req", "-new", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", own.key,
    "-subj", "/CN=" .. common_name, "-addext", extension, "-out", "request",
  }, { cwd = dir })
  -- stylua: ignore
  run({
    "ca", "-batch", "-notext", "-config", "settings", "-in", "request", "-out", own.cert,
    "-startdate", options.from or "20200101000000Z", "-enddate", options.to or "20991231000000Z",
    "-keyfile", (options.by or own).key, unpack(options.by and { "-cert", options.by.cert } or { "-selfsign" }),
  }, { cwd = dir })
  return own
end

---Starts a server that answers any GET with 200 and a page about the connection. Returns its port.
---@param own support.Certificate
---@param ... string More arguments for s_server.
function openssl.serve(own, ...)
  local command =
    { "openssl", "s_server", "-www", "-accept", "127.0.0.1:0", "-cert", own.cert, "-key", own.key, ... }
  return t.spawn(command, { any_exit = true }):wait_for("ACCEPT %S+:(%d+)\n", "stdout")
end

return openssl
