-- weir.service
local declaration = require "weir.declaration"
local declared = require "weir.declared"
local http = require "weir.http"
local native = require "weir.native"
local options = require "weir.options"

---@type weir.internal.Fields
local fields = {
  url = { http.url, required = true },
  timeout = { options.duration "1ms", default = "5s" },
  concurrency = { options.integer(1, 100000), default = 64 },
  headers = http.headers,
  tls = http.tls,
  oauth2 = http.oauth2,
}

---@param name string
---@param given table
return function(name, given)
  local subject = declaration.named("service", name)
  local spec = options.check(given, fields, subject)
  http.finish(spec, { spec.url }, subject)
  declaration.add("service", name, spec)
  table.insert(
    declared.description.services,
    { name = name, url = http.show(spec.url), timeout_ms = spec.timeout, concurrency = spec.concurrency }
  )
  return declaration.object(
    "service",
    spec,
    { get = native.get, post = native.post, request = native.request }
  )
end
