-- A room's or a building's gateway: it adds its one label, and knows nothing of who will use it.
local weir = require "weir"

local label, value = weir.env "LABEL", weir.env "VALUE"
local upstream = weir.sink("upstream", { url = weir.env "UPSTREAM_URL" })

weir.on("sensor.*", function(ev)
  ev:set_attr(label, value)
  upstream:send(ev)
end)
