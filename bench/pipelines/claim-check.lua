local weir = require "weir"

local blobs = weir.blobs("large", { dir = "blobs", url = "http://gateway.test/blobs" })

weir.on(
  "out",
  weir.sink("out", { url = weir.env "SINK_URL", claim_check = { store = blobs, over = "64KB" } })
)

weir.on("back", function(ev)
  assert(blobs:load(ev))
  weir.reply(ev)
end)
