-- For a host that offers the function `stock` and the sink "warehouse".
local weir = require "weir"

local warehouse = weir.sink("warehouse", { host = true })

weir.on("shop.order.placed", function(ev)
  local left = weir.host.stock(ev:get "sku")
  if left == 0 then return weir.reject(409, "out of stock") end
  ev:set("left", left)
  warehouse:send(ev)
end)
