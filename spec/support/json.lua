-- JSON for tests, independent of weir's own. Keys are written sorted, so that bodies are predictable.

local cjson = require("cjson").new()
cjson.decode_invalid_numbers(false)

local json = { decode = cjson.decode, null = cjson.null }

local Raw = {}

---Text to be written as it is, for when the spelling matters or is wrong on purpose.
function json.raw(text)
  return setmetatable({ text = text }, Raw)
end

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n" }

local function escape(c)
  return ESCAPES[c] or ("\\u%04x"):format(c:byte())
end

local function encode_number(number)
  local short = ("%.15g"):format(number)
  return tonumber(short) == number and short or ("%.17g"):format(number)
end

---An empty table is `{}`.
---@return string
function json.encode(value)
  if value == json.null then return "null" end
  if type(value) == "string" then return '"' .. value:gsub('[%c"\\]', escape) .. '"' end
  if type(value) == "number" then return encode_number(value) end
  if type(value) ~= "table" then return tostring(value) end
  if getmetatable(value) == Raw then return value.text end

  local parts = {}
  for i, item in ipairs(value) do
    parts[i] = json.encode(item)
  end
  if #parts > 0 then return "[" .. table.concat(parts, ",") .. "]" end
  for key, item in pairs(value) do
    parts[#parts + 1] = json.encode(key) .. ":" .. json.encode(item)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

return json
