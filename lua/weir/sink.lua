-- weir.sink
local declaration = require "weir.declaration"
local declared = require "weir.declared"
local http = require "weir.http"
local knative = require "weir.knative"
local native = require "weir.native"
local options = require "weir.options"
local vm = require "weir.vm"

local batch_fields = options.record {
  count = { options.integer(1), default = 100 },
  bytes = { options.size "1", default = "1MB" },
  wait = { options.duration "0s", default = "10ms" },
}

---@type weir.internal.Rule
local function batch(value, what)
  return batch_fields(value == true and {} or value, what)
end

local retry_fields = options.record {
  attempts = options.integer(1),
  backoff = { options.one_of("exponential", "linear"), default = "exponential" },
  base = { options.duration "0s", default = "200ms" },
  cap = { options.duration "0s", default = "5m" },
  jitter = { options.boolean, default = true },
  expire = { options.duration "1ms", default = "72h" },
}

---A default gives way to the other of `base` and `cap`, if the user set that.
---@type weir.internal.Rule
local function retry(value, what)
  local spec = retry_fields(value, what)
  if spec.base > spec.cap then
    if value.base and value.cap then vm.fail("%s.base is longer than its cap", what) end
    spec.base = value.base and spec.base or spec.cap
    spec.cap = spec.base
  end
  return spec
end

local known_method = options.one_of("POST", "PUT", "PATCH", "DELETE", "GET")

---@type weir.internal.Rule
local function method(value, what)
  local is_word = type(value) == "string" and value:find "^%a+$"
  return known_method(is_word and value:upper() or value, what)
end

---@type weir.internal.Rule
local function rate(value, what)
  if type(value) ~= "number" or not (value > 0 and value < math.huge) then
    options.refuse(what, "a number of requests a second, above 0", value)
  end
  return value
end

---@type weir.internal.Rule
local function replies(value, what)
  if value == true then return {} end
  if type(value) == "string" then return { path = options.request_path(value, what) } end
  return { sink = declaration.spec_of(value, "sink") or options.refuse(what, "true, a path or a sink", value) }
end

---An extension that a receiver's header may become.
---@type weir.internal.Rule
local function letter_extension(value, what)
  options.extension(value, what)
  if value == "dataref" or value == "datasha256" or value:find "^knative" or value:find "^weir" then
    vm.fail('%s: a response cannot set "%s"', what, value)
  end
  return value
end

---@type weir.internal.Rule
local function letter_headers(value, what)
  if value == "*" then return value end
  if type(value) ~= "table" then options.refuse(what, 'a table of headers, or "*"', value) end
  local mappings = {}
  for key, item in pairs(value) do
    local listed = type(key) == "number"
    local name = http.header_name(listed and item or key, what)
    mappings[#mappings + 1] = { name = name, extension = letter_extension(listed and name or item, what) }
  end
  table.sort(mappings, function(a, b)
    return a.name .. " " .. a.extension < b.name .. " " .. b.extension
  end)
  return mappings
end

---@type weir.internal.Fields
local fields = {
  url = options.one_or_list(http.url),
  host = options.boolean,
  affinity = options.attributes,
  method = { method, default = "POST" },
  mode = { options.one_of("binary", "structured"), default = "binary" },
  batch = options.or_off(batch),
  concurrency = { options.integer(1, 100000), default = 32 },
  timeout = { options.duration "1ms", default = "30s" },
  rate = options.or_off(rate),
  headers = http.headers,
  oauth2 = http.oauth2,
  header_values = { options.one_of("raw", "percent"), default = "raw" },
  tls = http.tls,
  sign = options.or_off(options.object("signer", "what weir.sign.standard returns")),
  retry = { retry, default = {} },
  breaker = { options.boolean, default = true },
  order_by = options.or_off(options.attributes),
  max_backlog = { options.size "1", default = declared.default_backlog },
  when_full = { options.one_of("reject", "drop"), default = "reject" },
  replies = options.or_off(replies),
  claim_check = options.or_off(options.record {
    store = { options.object("blobs", "a store, as weir.blobs returns it"), required = true },
    over = { options.size "0", default = "64KB" },
    keep_data = options.boolean,
  }),
  dead_letter = {
    options.record {
      to = options.sink,
      prefix = { options.or_off(http.header_name), default = "kne-" },
      headers = letter_headers,
    },
    default = {},
  },
  on_failure = options.handler,
  encode = options.handler,
  decode = options.handler,
}

-- stylua: ignore
local ONLY_FOR_HTTP = {
  "url", "affinity", "method", "mode", "batch", "headers", "oauth2", "header_values", "tls", "sign",
  "encode", "decode",
}

---@param spec table
---@param given table
---@param name string
---@param subject string
local function finish_host_sink(spec, given, name, subject)
  for _, option in ipairs(ONLY_FOR_HTTP) do
    if given[option] then vm.fail("%s: %s does not go with host = true", subject, option) end
  end
  if not native.host_has_sink(name) then
    vm.fail("%s: host = true needs a host program that takes this sink's events", subject)
  end
  spec.url = { (native.url("http://host/" .. name)) }
  spec.mode = "structured"
end

---@param spec table
---@param subject string
local function refuse_own_headers(spec, subject)
  if not spec.encode then
    http.refuse_header(spec.headers, "content-type:", subject, "unless there is encode")
    http.refuse_header(spec.headers, "ce-", subject, "from the event")
  end
  for _, name in ipairs(spec.sign and { "webhook-id:", "webhook-timestamp:", "webhook-signature:" } or {}) do
    http.refuse_header(spec.headers, name, subject, "with sign")
  end
end

-- Shorter ones would be found all over an error page.
local SHORTEST_SECRET = 8

---What a receiver could quote of the secrets among these values. It gets a URL's host anyway.
---@param value any
---@param words string[]
---@return string[] words
local function secret_words(value, words)
  if vm.type(value) == "secret" then
    local text = value:reveal():gsub("^%a+://[^/?]*", "")
    for _, pattern in ipairs { "%S+", "[^%s/?&=:,;]+" } do
      for word in text:gmatch(pattern) do
        if #word >= SHORTEST_SECRET then words[#words + 1] = word end
      end
    end
  elseif type(value) == "table" then
    for _, item in pairs(value) do
      secret_words(item, words)
    end
  end
  return words
end

---@param spec table
---@param subject string
local function finish_http_sink(spec, subject)
  if not spec.url then vm.fail("%s: url is required", subject) end
  if spec.mode == "structured" and spec.encode then
    vm.fail('%s: mode = "structured" does not go with encode, which makes the body', subject)
  end
  refuse_own_headers(spec, subject)
  for _, url in ipairs(spec.url) do
    spec.secret_url = spec.secret_url or url.secret
  end
  spec.sign = spec.sign and spec.sign.key
  local bound = knative.is_bound(spec.url)
  spec.overrides = bound and knative.overrides(subject) or nil
  http.finish(spec, spec.url, subject, bound and knative.certificates() or nil)
end

---@param name string
---@param given table
return function(name, given)
  local subject = declaration.named("sink", name, "sink or join")
  local spec = options.check(given, fields, subject)
  if spec.host then
    finish_host_sink(spec, given, name, subject)
  else
    finish_http_sink(spec, subject)
    spec.secrets = secret_words({ given.url, given.headers }, {})
  end
  local store = spec.claim_check and spec.claim_check.store
  if store and not (store.dir or store.s3) then
    vm.fail('%s: claim_check.store: blobs "%s" has only a url, so it cannot be written', subject, store.name)
  end
  declaration.add("sink", name, spec)
  return declaration.object("sink", spec, { send = native.send })
end
