local weir = require "weir"

weir.on("shop.order.placed", function(ev)
  local lines = ev:get "lines"
  if type(lines) ~= "table" or #lines == 0 then return weir.reject(422, "an order needs lines") end

  for number, line in ipairs(lines) do
    -- Replies count only when the handler ends well, so this also takes back the earlier ones.
    if type(line) ~= "table" or type(line.sku) ~= "string" then
      return weir.reject(422, "line " .. number .. " has no sku")
    end
    weir.reply(ev:child { type = "shop.order.line", subject = line.sku, data = line })
  end
end)
