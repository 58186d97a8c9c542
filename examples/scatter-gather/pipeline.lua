local weir = require "weir"

local pricing = weir.sink("pricing", { url = weir.env "PRICING_URL", replies = true })
local quotes = weir.sink("quotes", { url = weir.env "QUOTES_URL" })

weir.on("shop.order.placed", function(ev)
  local lines = ev:get "lines"
  if type(lines) ~= "table" or #lines == 0 then return weir.reject(422, "an order needs lines") end

  -- An order may come with a correlationid that other orders share. Replies inherit this one.
  ev.correlationid = ev.source .. "#" .. ev.id
  for number, line in ipairs(lines) do
    pricing:send(ev:child {
      type = "shop.line.asked",
      data = { order = ev.id, line = number, of = #lines, item = line },
    })
  end
end)

local function quote(kind, replies)
  local cents = 0
  for _, reply in ipairs(replies) do
    cents = cents + reply.data.cents
  end
  local first = replies[1]
  quotes:send(first:child {
    type = kind,
    source = "/quotes",
    subject = first.data.order,
    data = { cents = cents, priced = #replies, lines = first.data.of },
  })
end

weir.join("prices", {
  by = "correlationid",
  within = "1m",
  collect = "shop.line.priced",
  count = function(first)
    return first:get "of"
  end,
  complete = function(replies)
    quote("shop.order.quoted", replies)
  end,
  expired = function(replies)
    quote("shop.order.partly-quoted", replies)
  end,
})
