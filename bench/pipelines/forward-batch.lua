local weir = require "weir"

-- A backlog so large that no event is refused.
local out = weir.sink("out", { url = weir.env "SINK_URL", batch = true, max_backlog = "8GB" })

weir.on("*", function(ev)
  ev:set("priority", ev:get "total" > 100 and ev:get "customer.tier" == "gold" and "high" or "normal")
  out:send(ev)
end)
