-- Checks what a spec passes in, and raises at the spec's own line.
local native = require "weir.test.native"

local check = {}

---The level and the source of the innermost function that is not weir's, as seen by the caller.
---@return integer level
---@return string source
local function find_spec()
  for level = 3, math.huge do
    local frame = debug.getinfo(level, "S")
    if not frame then break end
    if frame.what ~= "C" and not frame.source:find "^=%[weir%]" then return level - 1, frame.source end
  end
  return 0, ""
end

---The folder of the spec that is running, with its slash; or "" for the working directory.
---@return string
function check.spec_folder()
  local _, source = find_spec()
  return source:match "^@(.*/)" or ""
end

---@param message string A format.
function check.fail(message, ...)
  local level = find_spec()
  error(message:format(...), level)
end

---Calls a function of C, whose errors have no position.
---@param what string
---@param fn function
function check.call(what, fn, ...)
  local ok, first, second = pcall(fn, ...)
  if not ok then check.fail("%s: %s", what, tostring(first)) end
  return first, second
end

---@param map table
---@return string[]
function check.names(map)
  local names = {}
  for name in pairs(map) do
    names[#names + 1] = tostring(name)
  end
  table.sort(names)
  return names
end

---@generic T
---@param value T
---@param types string Such as "string or table".
---@param what string
---@return T
function check.type(value, types, what)
  if not types:find(type(value), 1, true) then
    check.fail("%s must be a %s, not %s", what, types, value == nil and "nil" or "a " .. type(value))
  end
  return value
end

---@param given any
---@param known table<string, string> The types of each.
---@param what string
---@return table
function check.options(given, known, what)
  if given == nil then return {} end
  for name, value in pairs(check.type(given, "table", what .. ": the options")) do
    if not known[name] then
      local names = table.concat(check.names(known), ", ")
      check.fail('%s: unknown option "%s" (there are: %s)', what, tostring(name), names)
    end
    check.type(value, known[name], ("%s: %s"):format(what, name))
  end
  return given
end

---@param self any
---@param class table
---@param usage string
function check.method(self, class, usage)
  if getmetatable(self) ~= class then check.fail("this is a method, so call it with a colon: %s", usage) end
end

---@param value any Seconds, or a string with a unit.
---@param what string
---@return number milliseconds
function check.duration(value, what)
  check.type(value, "number or string", what)
  local ms, problem = native.duration(type(value) == "number" and ("%.3f"):format(value) or value)
  if not ms then check.fail("%s: %s", what, problem) end
  return ms
end

---A table whose missing names are errors.
---@param kind string
---@return table
function check.directory(kind)
  return setmetatable({}, {
    __index = function(known, name)
      if type(name) ~= "string" then return nil end
      local names = next(known) and table.concat(check.names(known), ", ") or "none"
      check.fail('the pipeline has no %s "%s" (it has: %s)', kind, name, names)
    end,
  })
end

return check
