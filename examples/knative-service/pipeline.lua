local weir = require "weir"

-- Without this, several replies would go back as a batch, which a Broker cannot read.
weir.config { replies = weir.sink("broker", { url = weir.env "K_SINK" }) }

weir.on("shop.order.placed", function(ev)
  local lines = ev:get "lines"
  -- A Broker does not retry a 400: it sends the order to its dead-letter sink.
  if type(lines) ~= "table" then return weir.reject(400, "an order needs lines") end

  for _, line in ipairs(lines) do
    weir.reply(ev:child { type = "shop.order.line", subject = line.sku, data = line })
  end
end)
