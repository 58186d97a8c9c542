-- Long lists, for very large bodies.

local buffer = require "string.buffer"

---`count` texts with a separator, a comma by default, between them. Each "#", of three at most, becomes the
---text's number.
---@param separator? string
---@return string
return function(count, text, separator)
  -- A string for each would be slow: so many that are alike can collide in LuaJIT's hash.
  local format, out = text:gsub("%%", "%%%%"):gsub("#", "%%d"), buffer.new()
  for i = 1, count do
    out:put(i > 1 and (separator or ",") or ""):putf(format, i, i, i)
  end
  return out:get()
end
