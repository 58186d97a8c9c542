-- The `weir.test` module: a spec's handle on the real engine, with a virtual clock and scripted peers.
-- lua/meta/test.lua describes it for editors.
local weir = require("weir.test.native").helpers

return {
  load = require("weir.test.pipeline").load,
  null = weir.null,
  array = weir.array,
  json = weir.json,
}
