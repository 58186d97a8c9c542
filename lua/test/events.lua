-- Events as specs write and read them: plain tables of attributes, with `data`.
local check = require "weir.test.check"
local weir = require("weir.test.native").helpers

local events = {}

---What each event that a spec was given looks like on the wire.
local origins = setmetatable({}, { __mode = "k" })

local Event = {
  __index = function(ev, name)
    return name == "raw" and origins[ev] and origins[ev].raw or nil
  end,
  __tostring = function(ev)
    return origins[ev] and origins[ev].json or "event"
  end,
}

---@param from { attributes: table, json: string, raw: string?, is_json: boolean? } As C gives it.
---@return table
function events.read(from)
  local ev = from.attributes
  ev.data = from.raw
  if from.is_json then
    local ok, data = pcall(weir.json.decode, from.raw)
    if ok and data ~= nil then ev.data = data end
  end
  origins[ev] = { json = from.json, raw = from.raw }
  return setmetatable(ev, Event)
end

---@param list table[]
---@return table[]
function events.read_all(list)
  for i, from in ipairs(list) do
    list[i] = events.read(from)
  end
  return list
end

---@param content_type any
---@return boolean
local function is_json(content_type)
  if type(content_type) ~= "string" then return true end
  return content_type:lower():match("^[^;]*"):find "[/+]json%s*$" ~= nil
end

---The structured JSON. It need not be a valid event: the pipeline is the judge of that.
---@param fields table|string A string is JSON already.
---@param next_id fun(): string
---@param what string
---@return string
function events.write(fields, next_id, what)
  check.type(fields, "table or string", what .. ": an event")
  if type(fields) == "string" then return fields end
  if fields[1] ~= nil then check.fail("%s: this is a list, and one event is expected", what) end
  local ev = { specversion = "1.0", source = "/test" }
  for name, value in pairs(fields) do
    ev[name] = value
  end
  if ev.id == nil then ev.id = next_id() end

  local bytes = ev.raw
  if bytes ~= nil then
    check.type(bytes, "string", what .. ": raw")
    if ev.data ~= nil then check.fail("%s: give data or raw, not both", what) end
  elseif
    type(ev.data) == "string"
    and not is_json(ev.datacontenttype)
    and not pcall(weir.json.encode, ev.data)
  then
    bytes = ev.data
  end
  if bytes then
    ev.raw, ev.data, ev.data_base64 = nil, nil, weir.base64.encode(bytes)
  end
  return (check.call(what, weir.json.encode, ev))
end

---@param list any
---@param next_id fun(): string
---@param what string
---@return string
function events.write_all(list, next_id, what)
  check.type(list, "table or string", what .. ": the events")
  if type(list) == "string" then return list end
  if list[1] == nil and next(list) then check.fail("%s: this is one event, and a list is expected", what) end
  local texts = {}
  for i, fields in ipairs(list) do
    texts[i] = events.write(fields, next_id, ("%s: event %d"):format(what, i))
  end
  return "[" .. table.concat(texts, ",") .. "]"
end

return events
