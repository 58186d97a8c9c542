-- What a SinkBinding tells its subject about the sink at K_SINK.
local native = require "weir.native"
local options = require "weir.options"
local vm = require "weir.vm"

local knative = {}

---@param name string
---@return string?
local function variable(name)
  local value = native.variable(name)
  return value and value:find "%S" and value or nil
end

---Whether one of the URLs is K_SINK.
---@param urls weir.internal.Url[]
---@return boolean
function knative.is_bound(urls)
  local text = variable "K_SINK"
  local bound = text and native.url(text)
  if not bound then return false end
  for _, url in ipairs(urls) do
    if url.text == bound.text then return true end
  end
  return false
end

---@return string? pem
function knative.certificates()
  return variable "K_CA_CERTS"
end

---@param subject string
---@return { name: string, value: string }[]?
function knative.overrides(subject)
  local text = variable "K_CE_OVERRIDES"
  if not text then return nil end
  local weir, what = native.weir, subject .. ": K_CE_OVERRIDES"
  local parsed, document = pcall(weir.json.decode, text)
  if not parsed or type(document) ~= "table" or document[1] then
    vm.fail('%s must be a JSON object such as {"extensions":{"region":"eu"}}', what)
  end
  local extensions = document.extensions
  if extensions == nil or extensions == weir.null then return nil end
  if type(extensions) ~= "table" or extensions[1] then vm.fail("%s: extensions must be an object", what) end

  local overrides = {}
  for _, name in ipairs(options.sorted_keys(extensions)) do
    local value = extensions[name]
    if type(value) == "table" or value == weir.null then
      options.refuse(what .. ": " .. name, "a string", value)
    end
    overrides[#overrides + 1] = { name = options.extension(name:lower(), what), value = weir.text(value) }
  end
  return overrides
end

return knative
