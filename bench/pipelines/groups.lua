local weir = require "weir"

weir.join("pairs", {
  by = "pair",
  within = "1h",
  parts = { first = "first", second = "second" },
  complete = function() end,
})
