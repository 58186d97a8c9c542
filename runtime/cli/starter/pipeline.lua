local weir = require "weir"

-- `weir listen` receives at this address, and prints what it gets.
local orders = weir.sink("orders", { url = weir.env("ORDERS_URL", "http://127.0.0.1:8081") })

weir.on("shop.order.placed", function(ev)
  local total = ev:get "total"
  if type(total) ~= "number" then return weir.reject(422, "total must be a number") end

  ev:set("priority", total > 100 and "high" or "normal")
  orders:send(ev)
end)

weir.otherwise(function()
  return weir.drop "not a placed order"
end)
