-- Decodes base64, independently of weir.

local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

---@param text string
---@return string
return function(text)
  assert(#text % 4 == 0, "base64 comes in groups of four")
  return (
    text:gsub("....", function(group)
      local digits, number = group:match "^[^=]*", 0
      for i = 1, 4 do
        number = number * 64 + (i <= #digits and DIGITS:find(digits:sub(i, i), 1, true) - 1 or 0)
      end
      return string
        .char(math.floor(number / 65536), math.floor(number / 256) % 256, number % 256)
        :sub(1, #digits - 1)
    end)
  )
end
