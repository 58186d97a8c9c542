-- weir.store
local declaration = require "weir.declaration"
local declared = require "weir.declared"
local native = require "weir.native"
local options = require "weir.options"

---@type weir.internal.Fields
local fields = {
  ttl = options.or_off(options.duration "1ms"),
  max = { options.size "1", default = "64MB" },
}

---@param name string
---@param given table?
return function(name, given)
  local spec = options.check(given, fields, declaration.named("store", name))
  table.insert(declared.description.stores, { name = name, ttl_ms = spec.ttl, max = spec.max })
  return native.store(name, spec.ttl or 0, spec.max)
end
