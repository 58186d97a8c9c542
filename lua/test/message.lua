-- The parts of an HTTP message, between a spec's tables and what C takes.
local check = require "weir.test.check"
local weir = require("weir.test.native").helpers

local message = {
  JSON = "application/json",
  STRUCTURED = "application/cloudevents+json",
  BATCH = "application/cloudevents-batch+json",
}

---@param lines string
---@return table<string, string> headers By their names in lower case.
function message.parse_headers(lines)
  local headers = {}
  for name, value in lines:gmatch "([^:\r\n]+): ([^\r\n]*)" do
    name = name:lower()
    headers[name] = headers[name] and headers[name] .. ", " .. value or value
  end
  return headers
end

---@param given table? A value may be a list, or false to leave a default out.
---@param defaults table<string, string>
---@param what string
---@return string[] list Names and values in turn.
function message.list_headers(given, defaults, what)
  local headers, list = {}, {}
  for _, layer in ipairs { defaults, given } do
    for name, value in pairs(layer) do
      headers[check.type(name, "string", what .. ": a header's name"):lower()] = value
    end
  end
  for _, name in ipairs(check.names(headers)) do
    local values = headers[name] or {}
    for _, value in ipairs(type(values) == "table" and values or { values }) do
      list[#list + 1] = name
      list[#list + 1] =
        weir.text(check.type(value, "string or number", ("%s: the header %s"):format(what, name)))
    end
  end
  return list
end

---@param text string
---@return string
local function unescape(text)
  return (text:gsub("+", " "):gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))
end

---A name that is repeated has a list of its values.
---@param text string
---@return table
function message.parse_form(text)
  local form = {}
  for pair in text:gmatch "[^&]+" do
    local name, value = pair:match "^([^=]*)=?(.*)$"
    name, value = unescape(name), unescape(value)
    if type(form[name]) == "string" then form[name] = { form[name] } end
    if form[name] then
      table.insert(form[name], value)
    else
      form[name] = value
    end
  end
  return form
end

local methods = {}

function methods:json()
  return (check.call("the body", weir.json.decode, self.body))
end

function methods:form()
  return message.parse_form(self.body)
end

local Message = { __index = methods }

---Gives a table with a `body` the methods `json` and `form`.
---@generic T: table
---@param fields T
---@return T
function message.new(fields)
  return setmetatable(fields, Message)
end

return message
