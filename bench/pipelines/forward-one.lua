local weir = require "weir"

-- As many requests in flight as the peer has, and a backlog so large that no event is refused.
local out = weir.sink("out", { url = weir.env "SINK_URL", concurrency = 64, max_backlog = "8GB" })

weir.on("*", function(ev)
  ev.region = "eu"
  out:send(ev)
end)
