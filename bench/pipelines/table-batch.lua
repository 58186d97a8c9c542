local weir = require "weir"

weir.on("*", function(ev)
  local order = ev.data
  order.priority = order.total > 100 and order.customer.tier == "gold" and "high" or "normal"
  weir.reply(ev)
end)
