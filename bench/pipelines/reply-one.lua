local weir = require "weir"

weir.on("*", function(ev)
  ev.priority = ev:get "total" > 100 and ev:get "customer.tier" == "gold" and "high" or "normal"
  weir.reply(ev)
end)
