local weir = require "weir"

local orders = weir.sink("orders", { url = weir.env "ORDERS_URL" })

weir.on("shop.order.placed", function(ev)
  local total = ev:get "total"
  if type(total) ~= "number" then return weir.reject(422, "total must be a number") end

  local valued = total > 100 and ev:get "customer.tier" == "gold"
  ev:set("priority", valued and "high" or "normal")
  ev.region = "eu"
  orders:send(ev)
end)

weir.otherwise(function()
  return weir.drop "not a placed order"
end)
